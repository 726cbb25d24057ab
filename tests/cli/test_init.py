import json
import os
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil


def test_init_overwrites_nothing(cli):
    assert cli("init", "--json").json["created"] == ["skillweaver.toml", "tools.py", "sales.csv"]
    assert cli("init", "--json").json["created"] == []
    Path("tools.py").write_text("# mine")
    Path("sales.csv").unlink()
    outcome = cli("init")
    assert outcome.status == 2
    assert "tools.py" in outcome.err
    assert Path("tools.py").read_text() == "# mine"
    assert not Path("sales.csv").exists()


def test_the_short_command_is_printed_only_where_the_shell_will_find_it(cli, monkeypatch):
    scripts = Path(sys.executable).parent
    monkeypatch.setenv("PATH", str(scripts))
    monkeypatch.delenv("UV", raising=False)
    assert cli("init", "--json").json["command"].startswith("skillweaver run")
    monkeypatch.setenv("UV", "uv")
    assert Path(shlex.split(cli("init", "--json").json["command"])[0]) == scripts.resolve() / "skillweaver"


def test_the_printed_example_runs_on_a_temporary_server_that_then_ends(cli, folder, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("PREFECT_HOME", str(folder / "new" / "prefect"))
    monkeypatch.setenv("PREFECT_SERVER_EPHEMERAL_ENABLED", "false")
    command = cli("init", "it's a demo", "--json").json["command"]

    done = subprocess.run(f"{command} --json", shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert "114,838.85" in Path("report.html").read_text(encoding="utf-8")
    assert "temporary server" in done.stderr
    assert "INFO" not in done.stderr
    with closing(sqlite3.connect("new/prefect/prefect.db")) as database:
        states = [state for (state,) in database.execute("select state_type from task_run")]
    assert states == ["COMPLETED"] * len(report["results"])
    assert [other for other in psutil.process_iter(["cwd"]) if other.info["cwd"] == str(folder)] == [psutil.Process()]
