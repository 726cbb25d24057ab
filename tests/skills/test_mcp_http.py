import logging
import subprocess
import sys
from pathlib import Path

import pytest

from prefect_skillweaver.errors import NotSentError, OutcomeUnknownError


class Remote:
    def __init__(self, folder, mode):
        self.folder, self.mode, self.port = folder, mode, 0
        self.start()

    def start(self):
        command = [sys.executable, Path(__file__).with_name("http_server.py"), self.folder, str(self.port), self.mode]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        with self.process.stdout as announced:
            self.port = int(announced.readline())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def entry(self, token="open-sesame"):
        path = "sse" if self.mode == "sse" else "mcp"
        return {"url": f"http://127.0.0.1:{self.port}/{path}", "headers": {"Authorization": f"Bearer {token}"}}


@pytest.fixture
def remote(request, tmp_path):
    remote = Remote(tmp_path, getattr(request, "param", "stateless"))
    yield remote
    remote.kill()


@pytest.mark.parametrize("remote", ["stateless", "sessions", "sse"], indirect=True)
def test_each_failure_says_whether_the_write_may_have_happened(remote, connect, call, tmp_path):
    library = connect({"r": remote.entry()})
    assert call(library, "r/note", line="first") == {"result": "first"}
    assert len(call(library, "r/large", region="x")) == 5_000_000
    with pytest.raises(OutcomeUnknownError):
        call(library, "r/note", line="die")
    remote.process.wait()
    with pytest.raises(NotSentError, match="no connection"):
        call(library, "r/note", line="while down")
    remote.start()
    call(library, "r/note", line="last")
    assert (tmp_path / "lines").read_text().split() == ["first", "die", "last"]


@pytest.mark.parametrize("remote", ["sessions"], indirect=True)
def test_a_restart_between_calls_costs_no_call_and_repeats_none(remote, connect, call, tmp_path):
    library = connect({"r": remote.entry()})
    call(library, "r/note", line="a")
    remote.kill()
    remote.start()
    call(library, "r/note", line="b")
    assert (tmp_path / "lines").read_text().split() == ["a", "b"]
    remote.kill()
    with pytest.raises(NotSentError, match="no connection"):
        call(library, "r/note", line="c")


def test_a_gateways_answer_is_not_taken_for_the_tools(remote, connect, call, tmp_path):
    library = connect({"r": remote.entry()})
    for status, error in [(429, NotSentError), (504, OutcomeUnknownError), (200, OutcomeUnknownError)]:
        call(library, "r/note", line="a")
        (tmp_path / "status").write_text(str(status))
        with pytest.raises(error, match=f"HTTP {status}"):
            call(library, "r/note", line="b")
        (tmp_path / "status").unlink()


def test_a_refused_token_is_named_by_status_and_never_shown(remote, connect, caplog, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid")  # This machine's own servers are reached directly.
    monkeypatch.setenv("NO_PROXY", "")
    caplog.set_level(logging.INFO)
    entry = remote.entry("wrong-token")
    library = connect({"r": entry | {"url": entry["url"] + "?api_key=also-secret"}})
    [problem] = library.problems
    assert "HTTP 401" in problem.message
    assert "also-secret" not in problem.message + caplog.text
    assert library.redact("wrong-token also-secret") == "${Authorization} ${api_key}"
