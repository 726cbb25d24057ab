"""The six MCP reference servers. Those from npm must be on the PATH."""

import asyncio
import functools
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.heavy


@pytest.fixture
def library(connect, tmp_path):
    library = connect(
        {
            "time": {"command": "mcp-server-time"},
            "git": {"command": "mcp-server-git"},
            "fetch": {"command": "mcp-server-fetch", "args": ["--allow-private-ips", "--ignore-robots-txt"]},
            "filesystem": {"command": "mcp-server-filesystem", "args": ["${workspaceFolder}"]},
            "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}},
            "everything": {"command": "mcp-server-everything"},
        }
    )
    library.refresh()
    assert library.problems == []
    return library


@pytest.fixture
def site(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_each_is_listed_and_called(library, call, site, tmp_path):
    assert call(library, "time/get_current_time", timezone="Asia/Seoul")["timezone"] == "Asia/Seoul"

    call(library, "filesystem/write_file", path=tmp_path / "note.txt", content="hello")
    assert call(library, "filesystem/read_text_file", path=tmp_path / "note.txt") == {"content": "hello"}
    assert "hello" in call(library, "fetch/fetch", url=f"{site}/note.txt")

    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    assert "note.txt" in call(library, "git/git_status", repo_path=tmp_path)

    assert "image" in [block["type"] for block in call(library, "everything/get-tiny-image")]
    assert "resource" in [block["type"] for block in call(library, "everything/get-resource-reference")]
    assert "temperature" in call(library, "everything/get-structured-content", location="Chicago")

    async def twenty_writes():
        create = library.get("memory/create_entities")
        entities = [{"name": f"e{number}", "entityType": "t", "observations": []} for number in range(20)]
        await asyncio.gather(*(library.call(create, {"entities": [entity]}) for entity in entities))

    asyncio.run(twenty_writes())
    assert len(call(library, "memory/read_graph")["entities"]) == 20
