"""One life of a server, from its start to its end. Everything here runs on the MCP loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import CONNECTION_CLOSED, PARSE_ERROR

from prefect_skillweaver.config.skills import ServerConfig
from prefect_skillweaver.errors import NotSentError, OutcomeUnknownError, SkillFailedError
from prefect_skillweaver.skills.mcp import http
from prefect_skillweaver.skills.mcp.loop import THREAD_NAME
from prefect_skillweaver.skills.mcp.process import ServerProcess
from prefect_skillweaver.skills.mcp.results import text_of, value_of
from prefect_skillweaver.skills.mcp.settings import Launch
from prefect_skillweaver.values import shorten

TOOL_LIMIT = 50_000
PAGE_LIMIT = 10_000
_WATCH_SECONDS = 0.5
_MADE_UP = (CONNECTION_CLOSED, PARSE_ERROR)

_pages: ContextVar[list[Any]] = ContextVar("pages")

# The SDK logs tracebacks, URLs and the server's text, all unredacted. The errors and warnings here stand in for them.
for _name in ("mcp.client.stdio", "mcp.client.streamable_http", "mcp.client.sse", "httpx2"):
    logging.getLogger(_name).addFilter(lambda record: record.threadName != THREAD_NAME)


class SessionExpiredError(NotSentError):
    """The server no longer knows this session, as after a restart, and so did nothing."""


class Session:
    """A server and its client. One task owns them, as the SDK lets only the task that opened a client close it."""

    def __init__(self, name: str, launch: Launch, settings: ServerConfig, on_stray_text: Callable[[], None]) -> None:
        self._name = name
        self._launch = launch
        self._settings = settings
        self._on_stray_text = on_stray_text
        self._peer = http.Endpoint(launch) if launch.url else ServerProcess(launch)
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._failure = "was stopped before it was ready."
        self._retired = False
        self._requests = 0
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + settings.start_timeout)
        self.owner = asyncio.create_task(self._own())

    @property
    def usable(self) -> bool:
        """Whether it is up, or still starting."""
        ended = self.owner.done() or self._scope.cancel_called or (self._client and self._peer.has_ended())
        return not (ended or self._retired)

    async def ready(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise NotSentError(self._explain(self._failure))
        return self._client

    async def stop(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self.owner])

    async def list_tools(self) -> tuple[list[Any], str | None]:
        """The tools on every page as the server wrote them, and why the list was cut short, if it was."""
        client = await self.ready()
        tools: list[Any] = []
        _pages.set(tools)
        cursors: set[str] = set()
        cursor = None
        try:
            with self._request():
                async with asyncio.timeout(self._settings.start_timeout):
                    while len(tools) < TOOL_LIMIT and len(cursors) < PAGE_LIMIT:
                        if not (cursor := (await client.list_tools(cursor=cursor)).next_cursor):
                            return tools, None
                        if cursor in cursors:
                            return tools, "repeats a page of its tool list"
                        cursors.add(cursor)
        except SessionExpiredError:
            raise
        except Exception as cause:
            reason = "no answer in time" if isinstance(cause, TimeoutError) else self._reason(cause)
            raise NotSentError(self._explain(f"did not list its tools: {reason}. Check the server.")) from None
        return tools, f"lists more than {TOOL_LIMIT:,} tools or {PAGE_LIMIT:,} pages"

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Call a tool. Errors leave out their causes, whose text may hold secrets."""
        client = await self.ready()
        seconds = self._settings.call_timeout
        try:
            with self._request():
                async with asyncio.timeout(seconds):
                    result = await client.call_tool(tool, arguments)
        except SessionExpiredError:
            raise
        except TimeoutError:
            fault = f"did not answer {tool} in {seconds:g} s (its call_timeout)"
        except ConnectionClosedError as cause:
            network = http.describe(cause.__cause__)
            if http.never_arrived(cause.__cause__):
                raise NotSentError(self._explain(f"did not take {tool}: {network}. {self._peer.advice}.")) from None
            fault = f"did not answer {tool}: {network}" if network else f"ended before it answered {tool}"
        except Exception as cause:
            # Over HTTP the SDK makes up errors with these codes, for an answer that it cannot read.
            if isinstance(cause, MCPError) and not (self._launch.url and cause.code in _MADE_UP):
                raise self._failed(tool, str(cause)) from None
            fault = f"gave an unreadable answer to {tool} ({type(cause).__name__})"
        else:
            if result.is_error:
                raise self._failed(tool, text_of(result))
            return value_of(result)
        raise OutcomeUnknownError(self._explain(f"{fault}. The call may have taken effect: check before repeating it."))

    @contextmanager
    def _request(self) -> Iterator[None]:
        """Retire the session if a request loses its connection. Others that are under way may still be answered."""
        self._requests += 1
        try:
            yield
        except ConnectionClosedError as error:
            self._retired = True
            if isinstance(error.__cause__, http.StatusError) and error.__cause__.expired:
                raise SessionExpiredError(self._explain(f"dropped its session: {error.__cause__}. Check it.")) from None
            raise
        finally:
            self._requests -= 1
            if self._retired and not self._requests:
                self._scope.cancel()

    async def _own(self) -> None:
        client = Client(
            self._peer.transport(),
            message_handler=self._on_message,
            middleware=[_keep_page],
            validate_tool_results=False,  # A write that succeeded must not look failed for the shape of its answer.
        )
        try:
            with self._scope:
                async with client:
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    while not self._peer.has_ended():  # noqa: ASYNC110
                        await asyncio.sleep(_WATCH_SECONDS)
                    await asyncio.sleep(_WATCH_SECONDS)  # Its last answer may still be in the pipe.
            if anyio.current_time() >= self._scope.deadline:
                self._failure = (
                    f"was not ready in {self._settings.start_timeout:g} s. {self._peer.advice}, "
                    f"or raise start_timeout under [servers.{self._name}]."
                )
        except Exception as cause:
            verb = "could not be reached" if self._launch.url else "did not start"
            self._failure = f"{verb}: {self._reason(cause)}. {self._peer.advice}."
        finally:
            self._peer.close()
            self._settled.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, Exception):
            if self._launch.sse and http.describe(message):  # Its one stream of answers has broken.
                self._retired = True
            else:
                self._on_stray_text()

    def _explain(self, fault: str) -> str:
        return self._launch.redact(f"The MCP server {self._name} {fault}") + self._peer.last_words()

    def _failed(self, tool: str, reason: str) -> SkillFailedError:
        return SkillFailedError(f"{self._name}/{tool} failed: {shorten(self._launch.redact(reason), 2000)}")

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if network := http.describe(error) or http.describe(error.__cause__):
            return network
        if isinstance(error, ConnectionClosedError):
            return "it hung up" if self._launch.url else "it exited"
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename}: {error.strerror}"
        return shorten(self._launch.redact(str(error))) or type(error).__name__


async def _keep_page(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Take a page of tools as it came. The SDK would refuse all of it for one malformed tool."""
    answer = await send(message)
    if message.method != "tools/list" or not isinstance(answer.get("tools"), list):
        return answer
    _pages.get([]).extend(answer["tools"])
    # It needs only the tools that have arguments for it to copy into HTTP headers.
    needed = [
        {"name": tool["name"], "inputSchema": tool["inputSchema"]}
        for tool in answer["tools"]
        if isinstance(tool, dict) and isinstance(tool.get("name"), str) and isinstance(tool.get("inputSchema"), dict)
        if tool["inputSchema"].get("type") == "object" and "x-mcp-header" in repr(tool["inputSchema"])
    ]
    return answer | {"tools": needed}
