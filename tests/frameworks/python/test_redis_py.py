from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from conftest import PATIENCE, PROXY_URL, eventually
from redis.cache import CacheConfig


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request):
    with redis.from_url(PROXY_URL, protocol=request.param, socket_timeout=PATIENCE) as client:
        yield client


def test_each_type_reads_back(client, direct):
    binary = bytes(range(256))
    client.set(binary, binary, ex=100)
    client.hset("hash", mapping={"a": 1, "b": 2})
    client.rpush("list", *range(5))
    client.sadd("set", "x", "y")
    client.zadd("zset", {"low": 1.5, "high": 3})
    entry = client.xadd("stream", {"field": "value"})

    assert client.mget(binary, "missing") == [binary, None]
    assert client.hgetall("hash") == {b"a": b"1", b"b": b"2"}
    assert client.lrange("list", -2, -1) == [b"3", b"4"]
    assert client.smembers("set") == {b"x", b"y"}
    assert client.zscore("zset", "low") == 1.5
    assert client.xrange("stream") == [(entry, {b"field": b"value"})]
    assert direct.get(binary) == binary


def test_keys_scan_and_delete_agree(client, direct):
    names = {f"user:{number}".encode() for number in range(3000)}
    client.mset(dict.fromkeys(names | {b"other"}, 1))
    assert sorted(client.keys("user:*")) == sorted(names)
    assert set(client.scan_iter("user:*", count=10_000)) == names
    assert client.delete(*names) == len(names)
    assert direct.dbsize() == 1


def test_a_pipeline_keeps_its_order_around_an_error(client):
    pipeline = client.pipeline(transaction=False)
    for _ in range(2000):
        pipeline.incr("count")
    *counts, error, last = pipeline.lpop("count").get("count").execute(raise_on_error=False)
    assert (counts, last) == (list(range(1, 2001)), b"2000")
    assert "WRONGTYPE" in str(error)


def test_watch_and_locks_lose_no_update(client):
    def add_under_watch(pipeline):
        value = int(pipeline.get("watched") or 0)
        pipeline.multi()
        pipeline.set("watched", value + 1)

    def add_both(_):
        client.transaction(add_under_watch, "watched")
        with client.lock("lock", sleep=0.005):
            client.set("locked", int(client.get("locked") or 0) + 1)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(add_both, range(80)))
    assert client.mget("watched", "locked") == [b"80", b"80"]


def test_a_script_is_loaded_again_after_redis_forgets_it(client, direct):
    add = client.register_script("return redis.call(ARGV[1], KEYS[1], ARGV[2])")
    assert add(["count"], ["INCRBY", 2]) == 2
    direct.script_flush()
    assert add(["count"], ["INCRBY", 3]) == 5


def test_a_subscriber_hears_each_message_in_order(client):
    with client.pubsub() as subscriber:
        subscriber.psubscribe("news.*")
        assert subscriber.get_message(timeout=PATIENCE)["type"] == "psubscribe"
        for number in range(100):
            assert client.publish("news.today", number) == 1
        heard = [int(subscriber.get_message(timeout=PATIENCE)["data"]) for _ in range(100)]
    assert heard == list(range(100))


def test_a_refusal_is_raised_and_aborts_its_transaction(client, direct):
    with pytest.raises(redis.exceptions.NoPermissionError, match="no-flush"):
        client.pipeline().set("key", 1).flushall().execute()
    assert direct.dbsize() == 0
    assert client.ping()


def test_the_client_side_cache_hears_of_changes(direct):
    if [int(part) for part in direct.info()["redis_version"].split(".")] < [7, 4]:
        pytest.skip("redis-py caches only from Redis 7.4 on")
    direct.set("price", 1)
    with redis.from_url(PROXY_URL, protocol=3, cache_config=CacheConfig()) as client:
        assert client.get("price") == b"1"
        assert client.get_cache().size == 1
        direct.set("price", 2)
        eventually(lambda: client.get("price") == b"2")
