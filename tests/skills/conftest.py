import asyncio
import json
import sys
import textwrap
from pathlib import Path

import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.config.settings import Config

SERVER = Path(__file__).with_name("wire_server.py")


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def call():
    return lambda library, skill, /, **arguments: asyncio.run(library.call(library.get(skill), arguments))


@pytest.fixture
def server():
    """The config entry of a small server with these quirks."""
    return lambda *quirks, **entry: {"command": sys.executable, "args": ["-S", str(SERVER), *quirks], **entry}


@pytest.fixture
def connect(write):
    """A library over MCP servers, closed after the test."""
    libraries = []

    def connect(entries, **settings):
        libraries.append(Library(write("mcp.json", json.dumps({"mcpServers": entries})), config=Config(**settings)))
        return libraries[-1]

    yield connect
    for library in libraries:
        library.close()
