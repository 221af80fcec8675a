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

# The tests that cannot pass through the proxy, each with its row in docs/behaviour.md.
EXPECTED = {}


def start(side, url, arguments):
    files = [path for topic in TOPICS.split() for path in sorted(Path("tests").glob(f"**/test_{topic}.py"))]
    files = [path for path in files if path.parent.name in ("tests", "test_asyncio")]
    # Apart from the inherited variables, some of which point the tests at other servers.
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-m", "pytest", "-p", "fence", "-p", "no:cacheprovider", "-m", MARKS]
    command += [f"--outcomes={side}.json", f"--redis-url={url}/0", f"--redis-mod-url={url}/0"]
    command += ["--quiet", "--tb=short", "--disable-warnings", *arguments, *files]
    with open(f"{side}.log", "w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def run(side_urls, arguments):
    """The outcomes of each side, by test."""
    children = {side: start(side, url, arguments) for side, url in side_urls.items()}
    statuses = {side: child.wait() for side, child in children.items()}
    for side, status in statuses.items():
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            sys.exit(Path(f"{side}.log").read_text())
    return [json.loads(Path(f"{side}.json").read_text()) for side in side_urls]


def agree(protocol):
    side_urls = {f"direct-{protocol}": os.environ["DIRECT_URL"], f"proxied-{protocol}": os.environ["PROXY_URL"]}
    direct, proxied = run(side_urls, [f"--protocol={protocol}", *sys.argv[1:]])
    print(f"RESP{protocol} directly: {dict(Counter(direct.values()))}")
    print(f"RESP{protocol} through the proxy: {dict(Counter(proxied.values()))}", flush=True)
    agreed = "passed" in direct.values()
    for test in sorted(direct | proxied):
        if direct.get(test) != proxied.get(test):
            reason = EXPECTED.get(test.rpartition("::")[2].partition("[")[0])
            print(f"  {test}: {direct.get(test)} directly, {proxied.get(test)} proxied. {reason or 'UNEXPECTED'}")
            agreed &= reason is not None
    return agreed


if __name__ == "__main__":
    if not all([agree(2), agree(3)]):
        sys.exit(f"The logs are in {Path.cwd()}.")
