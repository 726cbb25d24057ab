import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from prefect_skillweaver.cli import app

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Copy an example, and work in the copy with this environment's programs on the path."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return lambda name: monkeypatch.chdir(shutil.copytree(EXAMPLES / name, tmp_path / name))


@pytest.fixture
def skillweaver(prefect_api, capsys, monkeypatch):
    """Run a command in this process, and get its JSON."""

    def invoke(*words, status=0):
        capsys.readouterr()
        ended, (out, err) = app.invoke([*words, "--json"]), capsys.readouterr()
        assert ended == status, out + err
        return json.loads(out)

    return invoke
