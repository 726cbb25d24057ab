"""Serving over HTTP: on loopback, or anywhere behind a token."""

import hmac
import socket
from typing import Any

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from prefect_skillweaver.errors import ConfigError

TOKEN_VARIABLE = "SKILLWEAVER_TOKEN"
MIN_TOKEN_LENGTH = 16
# For exactly these the SDK also refuses other Host and Origin headers, which keeps web pages out.
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket, if that is safe."""
    if (token or host not in _LOOPBACK) and len(token or "") < MIN_TOKEN_LENGTH:
        cause = f"{TOKEN_VARIABLE} is too short" if token else f"Serving on {host} needs a token"
        raise ConfigError(f"{cause}. Set {TOKEN_VARIABLE} to a secret of at least {MIN_TOKEN_LENGTH} characters.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as cause:
        raise ConfigError(f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host.") from cause


def serve(server: MCPServer[Any], listener: socket.socket, host: str, token: str | None) -> None:
    app = server.streamable_http_app(host=host)
    config = uvicorn.Config(_guarded(app, token) if token else app, log_level="warning", timeout_graceful_shutdown=3)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    uvicorn.Server(config).run([listener])


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    expected = f"Bearer {token}".encode()

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or hmac.compare_digest(
            Headers(scope=scope).get("authorization", "").encode("latin-1"), expected
        ):
            return await app(scope, receive, send)
        refusal = PlainTextResponse("Send the server's token.", 401, {"WWW-Authenticate": "Bearer"})
        return await refusal(scope, receive, send)

    return guard
