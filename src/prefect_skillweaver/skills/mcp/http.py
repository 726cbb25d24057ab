"""A server that is reached over HTTP, and what each failure there says of a call's fate."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from prefect_skillweaver.files import MEGABYTE
from prefect_skillweaver.skills.mcp.settings import Launch

MESSAGE_LIMIT = 256 * MEGABYTE
CONNECT_SECONDS = 30

_TURNED_AWAY = (401, 403, 405, 407, 413, 429)
_NEVER_PROXIED = ("all://localhost", "all://127.0.0.1", "all://[::1]")
_ANSWERS = ("application/json", "text/event-stream")


class StatusError(httpx2.RequestError):
    """An HTTP answer that is not the server's own word on a request. The SDK would report it as if it were."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(_status(response), request=response.request)
        # The specification says 404 for a session that has ended. Servers built on the Node SDK say 400.
        self.expired = response.status_code in (400, 404) and MCP_SESSION_ID in response.request.headers
        self.turned_away = self.expired or response.status_code in _TURNED_AWAY


class Endpoint:
    advice = "Check its URL and headers, and that it is up"

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._last_refusal = ""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        launch = self._launch
        if launch.sse:
            streams = sse_client(launch.url, httpx_client_factory=self._client, max_sse_event_size=MESSAGE_LIMIT)
            async with streams as opened:
                yield opened
            return
        async with (
            self._client() as client,
            streamable_http_client(
                launch.url, http_client=client, max_sse_event_size=MESSAGE_LIMIT, keep_open_on_network_error=True
            ) as opened,
        ):
            yield opened

    def has_ended(self) -> bool:
        """Only a request can tell."""
        return False

    def last_words(self) -> str:
        return f" Its last answer was {self._last_refusal}." if self._last_refusal else ""

    def close(self) -> None:
        """Nothing outlives the transport."""

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        # The session sets the deadlines of listing and calling.
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        return httpx2.AsyncClient(
            headers=dict(self._launch.headers),
            timeout=timeout,
            event_hooks={"response": [self._inspect]},
            mounts=dict.fromkeys(_NEVER_PROXIED),
        )

    async def _inspect(self, response: httpx2.Response) -> None:
        request = response.request
        if response.is_redirect or request.method != "POST":
            return
        error = StatusError(response)
        no_answer = response.is_success and not response.headers.get("content-type", "").lower().startswith(_ANSWERS)
        failed = error.turned_away or response.is_server_error or (no_answer and not self._launch.sse)
        if failed and json.loads(request.content).get("method") in ("tools/call", "tools/list"):
            raise error
        self._last_refusal = _status(response) if response.is_error else ""


def never_arrived(error: BaseException | None) -> bool:
    """Whether a failure shows that a call had no effect. Failing to resume its answer, by a GET, does not."""
    if isinstance(error, StatusError):
        return error.turned_away
    return isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and error.request.method == "POST"


def describe(error: BaseException | None) -> str | None:
    """A network failure in words. The text of most may quote the URL or a header, so it is left out."""
    if isinstance(error, httpx2.HTTPStatusError):
        return _status(error.response)
    if isinstance(error, StatusError):
        return str(error)
    if isinstance(error, httpx2.ConnectError):
        return f"no connection ({error})"
    return type(error).__name__ if isinstance(error, httpx2.HTTPError) else None


def _status(response: httpx2.Response) -> str:
    return f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
