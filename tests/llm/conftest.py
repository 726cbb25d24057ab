from contextlib import ExitStack
from pathlib import Path

import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.llm import client
from prefect_skillweaver.llm.scripted import ScriptedServer

SHOP = Path(__file__).with_name("store.py")


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.01)
    # A later server may get the port of an earlier one, and must not inherit its pace.
    monkeypatch.setattr(client, "_transports", {})


@pytest.fixture
def serve():
    """Start a scripted server."""
    with ExitStack() as stack:
        yield lambda script, **options: stack.enter_context(ScriptedServer(script, **options))


@pytest.fixture
def in_turn():
    """A script that gives these answers one after another, and then the last for ever."""

    def script(*answers):
        left = list(answers)
        return lambda request: left.pop(0) if len(left) > 1 else left[0]

    return script


@pytest.fixture
def shop():
    """The shop's library, on a language model."""

    def library(llm, *more, **tables):
        return Library(SHOP, *more, config=Config(llm=llm, **tables))

    return library


@pytest.fixture
def calls():
    """The calls that the shop has had in this test."""
    made = Library(SHOP).get("append_note").function.__globals__["CALLS"]
    made.clear()
    return made
