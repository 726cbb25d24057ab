import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from prefect_skillweaver.errors import RunError
from prefect_skillweaver.flows.server import Server

CALLER = """
from prefect_skillweaver.flows.server import Server
with Server():
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def _no_api(folder, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setenv("PREFECT_HOME", str(folder))
    with temporary_settings({PREFECT_API_URL: ""}):
        yield


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_server_ends_with_a_caller_that_is_killed_and_touches_no_database():
    with subprocess.Popen([sys.executable, "-c", CALLER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        (server,) = psutil.Process(caller.pid).children()
        caller.kill()
    deadline = time.monotonic() + 200
    while alive(server):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not Path("prefect.db").exists()


def test_a_server_that_cannot_start_says_why():
    Path("prefect.db").write_bytes(os.urandom(4096))
    with pytest.raises(RunError, match="not a database"), Server() as server, server.connected():
        pass


def test_an_api_that_does_not_answer_is_named(cli, shop):
    Path("plan.yaml").write_text("steps: [{id: a, skill: check_stock}]")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/api"
        with temporary_settings({PREFECT_API_URL: address}):
            outcome = cli("run", "--plan", "plan.yaml")
    assert outcome.status == 2
    assert address in outcome.err
    assert "prefect server start" in outcome.err
