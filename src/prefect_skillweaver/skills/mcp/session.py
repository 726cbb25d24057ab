"""One life of a server, from its start to its end. Everything here runs on the MCP loop."""

import asyncio
import logging
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TextIO, cast

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from prefect_skillweaver.config.skills import ServerConfig
from prefect_skillweaver.errors import NotSentError, OutcomeUnknownError, SkillFailedError
from prefect_skillweaver.skills.mcp.loop import THREAD_NAME
from prefect_skillweaver.skills.mcp.process import ServerProcess
from prefect_skillweaver.skills.mcp.results import text_of, value_of
from prefect_skillweaver.skills.mcp.settings import Launch
from prefect_skillweaver.values import shorten

TOOL_LIMIT = 50_000
PAGE_LIMIT = 10_000
_WATCH_SECONDS = 0.5

logger = logging.getLogger(__name__)

# The SDK logs a traceback, with the server's text unredacted, for each stray line. One warning stands in for them.
logging.getLogger("mcp.client.stdio").addFilter(lambda record: record.threadName != THREAD_NAME or not record.exc_info)


class Session:
    """A server and its client. One task owns them, as the SDK lets only the task that opened a client close it."""

    def __init__(self, name: str, launch: Launch, settings: ServerConfig) -> None:
        self._name = name
        self._launch = launch
        self._settings = settings
        self._stderr = tempfile.NamedTemporaryFile("a", prefix="mcp-stderr-")  # noqa: SIM115
        self._process = ServerProcess(launch, cast(TextIO, self._stderr))
        self._last_words = ""
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._failure = "was stopped before it was ready."
        self._warned = False
        self._page: list[Any] = []
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + settings.start_timeout)
        self.owner = asyncio.create_task(self._own())

    @property
    def usable(self) -> bool:
        """Whether it is up, or still starting."""
        return not (self.owner.done() or self._scope.cancel_called or (self._client and self._process.has_ended()))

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
        cursors: set[str] = set()
        cursor = None
        try:
            async with asyncio.timeout(self._settings.start_timeout):
                while len(tools) < TOOL_LIMIT and len(cursors) < PAGE_LIMIT:
                    cursor = (await client.list_tools(cursor=cursor)).next_cursor
                    tools += self._page
                    if not cursor:
                        return tools, None
                    if cursor in cursors:
                        return tools, "repeats a page of its tool list"
                    cursors.add(cursor)
        except Exception as cause:
            reason = "no answer in time" if isinstance(cause, TimeoutError) else shorten(str(cause))
            raise NotSentError(self._explain(f"did not list its tools: {reason}. Check the server.")) from None
        return tools, f"lists more than {TOOL_LIMIT:,} tools or {PAGE_LIMIT:,} pages"

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Call a tool. Errors leave out their causes, whose text may hold secrets."""
        client = await self.ready()
        seconds = self._settings.call_timeout
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(tool, arguments)
        except TimeoutError:
            fault = f"did not answer {tool} in {seconds:g} s (its call_timeout)"
        except ConnectionClosedError:
            self._scope.cancel()
            fault = f"ended before it answered {tool}"
        except MCPError as cause:
            raise self._failed(tool, str(cause)) from None
        except Exception as cause:
            fault = f"gave an unreadable answer to {tool} ({type(cause).__name__})"
        else:
            if result.is_error:
                raise self._failed(tool, text_of(result))
            return value_of(result)
        raise OutcomeUnknownError(self._explain(f"{fault}. The call may have taken effect: check before repeating it."))

    async def _own(self) -> None:
        client = Client(
            self._process.transport(),
            message_handler=self._on_message,
            middleware=[self._keep_page],
            validate_tool_results=False,  # A write that succeeded must not look failed for the shape of its answer.
        )
        try:
            with self._scope:
                async with client:
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    while not self._process.has_ended():  # noqa: ASYNC110
                        await asyncio.sleep(_WATCH_SECONDS)
                    await asyncio.sleep(_WATCH_SECONDS)  # Its last answer may still be in the pipe.
            if anyio.current_time() >= self._scope.deadline:
                self._failure = (
                    f"was not ready in {self._settings.start_timeout:g} s. Check that its command runs an MCP "
                    f"server over stdio, or raise start_timeout under [servers.{self._name}]."
                )
        except Exception as cause:
            self._failure = f"did not start: {_reason(cause)}. Check its entry, and run its command by hand."
        finally:
            self._last_words = self._process.last_words()
            with suppress(OSError):
                self._stderr.close()
            self._settled.set()

    async def _keep_page(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """Take a page of tools as it came. The SDK would refuse all of it for one malformed tool."""
        answer = await send(message)
        if message.method != "tools/list" or not isinstance(answer.get("tools"), list):
            return answer
        self._page = answer["tools"]
        return answer | {"tools": []}

    async def _on_message(self, message: object) -> None:
        if isinstance(message, Exception) and not self._warned:
            self._warned = True
            logger.warning("The MCP server %s prints other text among its messages; that is ignored.", self._name)

    def _explain(self, fault: str) -> str:
        last_words = self._last_words if self._stderr.closed else self._process.last_words()
        return self._launch.redact(f"The MCP server {self._name} {fault}") + last_words

    def _failed(self, tool: str, reason: str) -> SkillFailedError:
        return SkillFailedError(f"{self._name}/{tool} failed: {shorten(self._launch.redact(reason), 2000)}")


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        return "it exited"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return shorten(str(error)) or type(error).__name__
