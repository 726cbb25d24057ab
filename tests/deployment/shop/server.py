"""An MCP server that notes each of its starts under the name that it is given."""

import hashlib
import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer(sys.argv[1])


@server.tool()
def hang() -> str:
    """Never answer."""
    with Path("hanging.log").open("a") as file:
        file.write(f"{os.getpid()}\n")
    time.sleep(600)
    return "late"


@server.tool()
def fingerprint() -> str:
    """A digest of the server's token."""
    return hashlib.sha256(os.environ["TOKEN"].encode()).hexdigest()


@server.tool()
def complain() -> str:
    """Fail with the token in the message."""
    raise ToolError(f"{os.environ['TOKEN']} has expired")


with Path(f"{sys.argv[1]}-starts.log").open("a") as log:
    log.write(f"{os.getpid()}\n")
server.run()
