"""A pytest plugin that keeps redis-py's tests to the server in --redis-url, and records how each ends.

Many of them name a fixed host or port, such as localhost:6379, where there may be a Redis that
matters. Such a test is skipped before it connects or looks a name up.
"""

import json
import sys
from pathlib import Path
from urllib.parse import urlparse

import pytest


class Fence:
    def __init__(self, config):
        self.server = urlparse(config.getoption("--redis-url"))
        self.file = config.getoption("--outcomes")
        self.outcomes = {}
        self.connected = False

    def audit(self, event, args):
        if event == "socket.connect":
            host, port = args[1][:2]
        elif event == "socket.getaddrinfo":
            host, port = args[:2]
        elif event == "socket.gethostbyname":
            host, port = args[0], self.server.port
        else:
            return
        if f"{host}:{port}" != self.server.netloc:
            pytest.skip("aims at another server")
        self.connected = True

    def pytest_runtest_logstart(self, nodeid):
        self.connected = False
        self.outcomes[nodeid] = "passed"

    def pytest_runtest_logreport(self, report):
        # Setup, call and teardown each report, and the first that does not pass decides.
        if self.outcomes[report.nodeid] == "passed":
            self.outcomes[report.nodeid] = report.outcome

    def pytest_runtest_logfinish(self, nodeid):
        # A test of mocks says nothing about the proxy.
        if not self.connected:
            del self.outcomes[nodeid]

    def pytest_sessionfinish(self):
        self.file.write_text(json.dumps(self.outcomes))


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path, help="where to write the outcomes")


def pytest_configure(config):
    fence = Fence(config)
    sys.addaudithook(fence.audit)
    config.pluginmanager.register(fence)
