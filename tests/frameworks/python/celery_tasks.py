import os

from celery import Celery

app = Celery(broker=os.environ["PROXY_URL"] + "/1", backend=os.environ["PROXY_URL"] + "/2")


@app.task
def add(left, right):
    return left + right


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def succeed_on_third_try(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.05)
    return task.request.retries
