import pytest
from celery import chord, group
from celery_tasks import add, app, succeed_on_third_try, total
from conftest import PATIENCE, eventually, python


@pytest.fixture(scope="module", autouse=True)
def worker(spawn):
    spawn(*python("celery", "--app=celery_tasks", "worker", "--concurrency=2", "--without-mingle"))


def test_a_group_returns_every_result():
    results = group(add.s(number, number) for number in range(50))()
    assert results.get(PATIENCE) == list(range(0, 100, 2))


def test_a_chord_feeds_a_chain():
    flow = chord((add.s(number, 1) for number in range(10)), total.s()) | add.s(100)
    assert flow().get(PATIENCE) == 155


def test_a_task_is_retried_after_a_delay():
    assert succeed_on_third_try.apply_async(priority=6).get(PATIENCE) == 2


def test_a_failure_reaches_the_caller():
    with pytest.raises(TypeError):
        add.delay(1, "one").get(PATIENCE)


def test_a_large_argument_passes():
    assert add.delay("x" * 100_000, "y").get(PATIENCE) == "x" * 100_000 + "y"


def test_the_worker_answers_a_broadcast():
    [answer] = eventually(lambda: app.control.ping(limit=1))
    assert list(answer.values()) == [{"ok": "pong"}]
