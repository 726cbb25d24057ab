import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from prefect_skillweaver.cli import app, output

SHOP = '''
from pathlib import Path

from prefect_skillweaver import skill


@skill(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order by its id."""
    return {"id": order_id, "rating": float("nan")}


def append_note(note: str) -> None:
    """Append a note to the log."""
    with Path("notes.txt").open("a") as file:
        file.write(note + "\\n")


@skill(read_only=True)
def check_stock() -> int:
    """Check the stock in the warehouse."""
    raise RuntimeError("the warehouse is closed")
'''


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def shop(folder):
    """A project in the working folder, with a read, a write and a skill that raises."""
    Path("shop.py").write_text(SHOP)
    Path("skillweaver.toml").write_text('sources = ["shop.py"]')


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in this process. With `typed`, a person at a terminal gives those answers."""

    def invoke(*tokens, typed=None):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{answer}\n" for answer in typed or ())))
        monkeypatch.setattr(output, "interactive", lambda: typed is not None)
        return Outcome(app.invoke(tokens), *capsys.readouterr())

    return invoke


@pytest.fixture
def process():
    """Run a command line as its own process."""

    def invoke(*tokens, python=()):
        command = [sys.executable, *python, "-m", "prefect_skillweaver", *tokens]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return invoke
