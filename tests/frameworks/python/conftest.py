"""scripts/test-compatibility starts a Redis and the proxy for each file, and names them in the environment."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import redis

PROXY_URL = os.environ["PROXY_URL"]
DIRECT_URL = os.environ["DIRECT_URL"]

# How long anything may take, in seconds. Only a failing test waits this long.
PATIENCE = 60


def eventually(condition):
    """Waits for `condition` to return something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@pytest.fixture(autouse=True)
def direct():
    """A connection around the proxy. Each test starts with database 0 empty."""
    with redis.from_url(DIRECT_URL) as client:
        client.flushdb()
        yield client


@pytest.fixture(scope="module")
def spawn():
    """Starts a program beside these files, and stops it after the file's last test."""
    children = []

    def start(*command):
        children.append(subprocess.Popen(command, cwd=Path(__file__).parent))
        return children[-1]

    yield start
    for child in children:
        child.terminate()
        try:
            child.wait(PATIENCE)
        finally:
            child.kill()


def python(module, *arguments):
    return (sys.executable, "-m", module, *arguments)
