import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import psutil
import pytest

SERVER = Path(__file__).parents[1] / "skills" / "wire_server.py"
TASK = "from prefect import task\n\n@task\ndef load(): ...\n"
SKILL = "---\ndescription: Drain a node.\n---\n"


@pytest.fixture
def project():
    """A project with each kind of source, and with files that only look like one."""
    hinted = [{"name": name, "annotations": {"readOnlyHint": True}} for name in ("log", '*"')]
    files = {
        ".vscode/mcp.json": json.dumps({"servers": {"git": {"command": sys.executable, "args": ["-S", str(SERVER)]}}}),
        "tools.json": json.dumps([*hinted, {"name": "push"}]),
        ".claude/skills/ops/drain/SKILL.md": SKILL,
        ".claude/skills/ops/drain/tools.py": TASK,
        "etl/nightly.py": TASK + 'if __name__ == "__main__":\n    load()\n',
        "etl/script.py": TASK + "rows = load()\n",
        "etl/helpers.py": "def tidy(): ...",
        "tools.py": "marker = open('imported', 'w')\ndef greet(): ...",
        "tests/test_etl.py": TASK,
        "env/pyvenv.cfg": "",
        "env/lib/tasks.py": TASK,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def written():
    return tomllib.loads(Path("skillweaver.toml").read_text())


def test_a_projects_sources_are_found_and_nothing_is_imported_or_started(cli, project):
    outcome = cli("init")
    assert written() == {"sources": ["tools.py", ".claude/skills/", ".vscode/mcp.json", "etl/nightly.py"]}
    assert "left out: line 5 would run on import" in outcome.out
    assert "init --yes" in outcome.out
    assert not any(Path(name).exists() for name in ("imported", "started-server", "sales.csv"))


def test_hints_are_only_proposed_and_each_covers_one_tool(cli, project):
    assert cli("init", "--yes", "--json").json["proposed_read_only"] == ["git/log", 'git/*"']
    assert "skills" not in written()
    config = Path("skillweaver.toml")
    config.write_text(config.read_text().replace("# [skills", "[skills").replace("# read_only", "read_only"))
    listed = cli("skills", "--skills", ".vscode/mcp.json", "--json").json["skills"]
    assert [skill["read_only"] for skill in listed] == [True, True, False]


@pytest.mark.parametrize(("typed", "started", "accepted"), [("n", False, 0), ("yn", True, 0), ("yy", True, 2)])
def test_a_person_sees_the_commands_and_decides(cli, project, typed, started, accepted):
    assert "wire_server.py" in cli("init", typed=typed).err
    assert (Path("started-server").exists(), len(written().get("skills", {}))) == (started, accepted)


def test_an_existing_config_is_left_and_what_it_lacks_is_shown(cli, project):
    Path("skillweaver.toml").write_text(mine := 'sources = ["etl"]\n[skills."git/log"]\nread_only = false')
    advice = cli("init", "--yes").out.partition("left as it is")[2]
    assert Path("skillweaver.toml").read_text() == mine
    assert [part in advice for part in ('"tools.py"', "git/[*]", "nightly", "git/log")] == [True, True, False, False]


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
