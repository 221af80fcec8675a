import asyncio

import pytest
import redis.asyncio
from conftest import PATIENCE, PROXY_URL, eventually


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
async def client(request):
    async with redis.asyncio.from_url(PROXY_URL, protocol=request.param, socket_timeout=PATIENCE) as client:
        yield client


async def test_each_task_gets_its_own_replies(client):
    async def count(name):
        for expected in range(1, 21):
            assert await client.pipeline().incr(name).echo(name).execute() == [expected, name]

    await asyncio.gather(*(count(b"task:%d" % number) for number in range(20)))


async def test_each_job_goes_to_one_blocked_consumer(client):
    consumers = asyncio.gather(*(client.blpop("jobs") for _ in range(10)))
    for job in range(10):
        await client.rpush("jobs", job)
    assert sorted(int(job) for _, job in await consumers) == list(range(10))


async def test_a_cancelled_pop_takes_no_job(client, direct):
    def blocked(count):
        return asyncio.to_thread(eventually, lambda: direct.info()["blocked_clients"] == count)

    pop = asyncio.create_task(client.blpop("jobs"))
    await blocked(1)
    pop.cancel()
    await blocked(0)
    await client.rpush("jobs", "kept")
    assert await client.lrange("jobs", 0, -1) == [b"kept"]


async def test_a_subscriber_hears_a_message(client):
    async with client.pubsub() as subscriber:
        await subscriber.subscribe("news")
        assert (await subscriber.get_message(timeout=PATIENCE))["type"] == "subscribe"
        assert await client.publish("news", "hello") == 1
        assert (await subscriber.get_message(timeout=PATIENCE))["data"] == b"hello"
