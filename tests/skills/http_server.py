"""A real MCP server over HTTP, behind a gateway that checks a token and can fail. Prints its port."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from pydantic import Field
from starlette.responses import PlainTextResponse

folder, port, mode = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
server = MCPServer("remote", log_level="CRITICAL")


@server.tool()
def note(line: str) -> str:
    with (folder / "lines").open("a") as file:
        file.write(f"{line}\n")
    if line == "die":
        os._exit(1)
    return line


@server.tool(structured_output=False)
def large(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region * 5_000_000


inner = server.sse_app() if mode == "sse" else server.streamable_http_app()


async def gateway(scope, receive, send):
    headers = dict(scope.get("headers", ()))
    status = None
    if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer open-sesame":
        status = 401
    elif mode == "sessions" and headers.get(b"mcp-method") == b"server/discover":
        status = 400
    elif scope["type"] == "http" and (folder / "status").exists():
        status = int((folder / "status").read_text())
    await (PlainTextResponse("no", status) if status else inner)(scope, receive, send)


listener = socket.create_server(("127.0.0.1", port))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(gateway, log_level="critical")).run([listener])
