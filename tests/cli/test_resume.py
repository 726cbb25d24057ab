import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("prefect_api", "shop")


def test_a_gated_write_waits_and_goes_on_from_another_folder(cli, monkeypatch, folder):
    Path("plan.yaml").write_text("steps: [{id: note, skill: append_note, arguments: {note: 00420}, approval: true}]")
    waiting = cli("run", "--plan", "plan.yaml", "--json")
    run_id = waiting.json["flow_run_id"]
    assert (waiting.status, waiting.json["state"]) == (3, "PAUSED")
    assert (
        waiting.json["waiting"][0].items()
        >= {"step": "note", "reason": "approval", "arguments": {"note": "00420"}}.items()
    )
    monkeypatch.chdir(folder.parent)
    assert f"skillweaver resume {run_id} --approve note" in cli("resume", run_id).out
    done = cli("resume", run_id, "--approve", "note", "--json")
    assert (done.status, done.json["results"]) == (0, {"note": None})
    assert cli("resume", run_id, "--approve", "note").status == 0
    assert (folder / "notes.txt").read_text() == "00420\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nonsense"], "not a flow run's id"),
        (["00000000-0000-0000-0000-000000000000"], "has no flow run"),
        (["x", "--mark", "a=maybe"], "not of the form"),
        (["x", "--result", "1"], "exactly one --mark"),
        (["x", "--mark", "a=done", "--result", "T-1"], "not JSON"),
    ],
)
def test_bad_input_is_refused(cli, words, cause):
    refused = cli("resume", *words, "--json")
    assert (refused.status, cause in refused.json["error"]["message"]) == (2, True)


SLOW_SERVER = """
import os, pathlib, time
from mcp.server.mcpserver import MCPServer

server = MCPServer("slow")

@server.tool()
def hang() -> str:
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
    time.sleep(300)

server.run()
"""


def test_ctrl_c_stops_the_calls_and_leaves_no_process(cli, folder):
    Path("slow.py").write_text(SLOW_SERVER)
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"slow": {"command": sys.executable, "args": [str(folder / "slow.py")]}}})
    )
    Path("skillweaver.toml").write_text('sources = ["shop.py", "mcp.json"]')
    Path("plan.yaml").write_text(
        "steps: [{id: hang, skill: slow/hang}, {id: note, skill: shop/append_note, arguments: {note: x}, after: hang}]"
    )
    command = [sys.executable, "-m", "prefect_skillweaver", "run", "--plan", "plan.yaml"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        while child.poll() is None and not (Path("pid").exists() and Path("pid").read_text()):
            time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        message = child.communicate()[1]
    assert (child.returncode, "Traceback" in message, Path("notes.txt").exists()) == (130, False, False)
    assert not psutil.pid_exists(int(Path("pid").read_text()))
    run_id = message.split()[-1]
    assert cli("resume", run_id, "--json").json["waiting"][0]["reason"] == "unknown_outcome"
    assert cli("resume", run_id, "--mark", "hang=done").status == 0
    assert Path("notes.txt").read_text() == "x\n"
