import operator
import os
import subprocess
from datetime import UTC, datetime

import pytest
import redis
from conftest import PATIENCE, PROXY_URL, eventually, python
from rq import Queue, Retry, Worker
from rq.command import send_shutdown_command

WORKER = python("rq.cli", "worker", "--url", PROXY_URL, "--quiet")


@pytest.fixture
def queue():
    with redis.from_url(PROXY_URL) as connection:
        yield Queue(connection=connection)


def test_jobs_run_depend_retry_and_fail(queue):
    squares = [queue.enqueue(operator.mul, number, number) for number in range(10)]
    dependent = queue.enqueue(operator.neg, 7, depends_on=squares)
    scheduled = queue.enqueue_at(datetime(2000, 1, 1, tzinfo=UTC), operator.neg, 8)
    failing = queue.enqueue(operator.truediv, 1, 0, retry=Retry(max=2))
    # RQ compresses its arguments.
    large = queue.enqueue(len, os.urandom(50_000))

    subprocess.run([*WORKER, "--burst", "--with-scheduler"], check=True, timeout=PATIENCE)

    assert [job.return_value() for job in squares] == [number * number for number in range(10)]
    assert [job.return_value() for job in (dependent, scheduled, large)] == [-7, -8, 50_000]
    assert queue.failed_job_registry.get_job_ids() == [failing.id]
    assert "ZeroDivisionError" in failing.latest_result().exc_string


def test_a_waiting_worker_takes_a_job_and_a_command(queue, spawn, direct):
    process = spawn(*WORKER, "--name", "waiting")
    eventually(lambda: direct.info()["blocked_clients"] == 1)
    assert eventually(queue.enqueue(operator.add, 1, 2).return_value) == 3

    [worker] = Worker.all(queue=queue)
    assert worker.ip_address in [client["addr"] for client in queue.connection.client_list()]
    send_shutdown_command(queue.connection, "waiting")
    assert process.wait(PATIENCE) == 0
