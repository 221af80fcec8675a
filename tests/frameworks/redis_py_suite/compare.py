"""Runs redis-py's tests directly and through the proxy, and fails if one ends differently.

Run it in redis-py's source folder, with like servers at $DIRECT_URL and behind $PROXY_URL.
Arguments go to pytest.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

# The other files need no server, or else a cluster, sentinels, certificates, modules or a fixed port.
TOPICS = (
    "cache client command_metadata command_parser commands connection connection_pool credentials encoding function "
    "hash hello_fallback himport_integration keyspace_notifications lock monitor multiprocessing pipeline pubsub retry "
    "scripting vsets"
)
MARKS = "not (onlycluster or redismod or ssl or replica or cp_integration)"
URLS = {"direct": os.environ["DIRECT_URL"], "proxied": os.environ["PROXY_URL"]}


def start(name, url, arguments):
    # Some inherited variables would point the tests at other servers.
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-m", "pytest", "-p", "fence", "-m", MARKS]
    command += [f"--outcomes={name}.json", f"--redis-url={url}/0", f"--redis-mod-url={url}/0"]
    command += ["--quiet", "--tb=short", "--disable-warnings", *sys.argv[1:], *arguments]
    with open(f"{name}.log", "w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def differences(title, arguments):
    """Runs both sides at once, and returns the tests that end differently."""
    children = {f"{title}-{side}": start(f"{title}-{side}", url, arguments) for side, url in URLS.items()}
    statuses = {name: child.wait() for name, child in children.items()}
    sides = []
    for name, status in statuses.items():
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            sys.exit(Path(f"{name}.log").read_text())
        sides.append(json.loads(Path(f"{name}.json").read_text()))
        print(f"{name}: {dict(Counter(sides[-1].values()))}", flush=True)
    direct, proxied = sides
    if "passed" not in direct.values():
        sys.exit(f"No test passes directly. The logs are in {Path.cwd()}.")
    differing = [test for test in direct | proxied if direct.get(test) != proxied.get(test)]
    for test in differing:
        print(f"  {direct.get(test)} directly, {proxied.get(test)} proxied: {test}", flush=True)
    return differing


def agree(title, option):
    files = [Path(folder, f"test_{topic}.py") for folder in ("tests", "tests/test_asyncio") for topic in TOPICS.split()]
    differing = differences(title, [option, *filter(Path.exists, files)])
    # Some tests wait only a fraction of a second, and fail on either side when the machine is busy.
    return not differing or not differences(f"{title}-again", [option, *differing])


if __name__ == "__main__":
    # RESP3 is the default, and some tests need it to be left unsaid.
    if not all([agree("resp2", "--protocol=2"), agree("resp3", "--protocol=")]):
        sys.exit(f"Tests ended differently twice. The logs are in {Path.cwd()}.")
