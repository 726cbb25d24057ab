"""A server that is started when needed, and again if it has ended. Any thread may use it."""

import asyncio
import atexit
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from prefect_skillweaver.config.skills import ServerConfig
from prefect_skillweaver.skills.mcp.loop import submit
from prefect_skillweaver.skills.mcp.settings import Launch

if TYPE_CHECKING:
    from prefect_skillweaver.skills.mcp.session import Session

logger = logging.getLogger(__name__)

_running: set["Session"] = set()
"""Every session of the process that has not yet ended. Only the MCP loop changes it."""


class Connection:
    def __init__(self, name: str, launch: Launch, settings: ServerConfig) -> None:
        self._name = name
        self._recipe = name, launch, settings
        self._warned = False
        self._sessions: list[Session] = []

    def start(self) -> Future[Any]:
        async def start() -> None:
            await self._session().ready()

        return submit(start())

    def list_tools(self) -> Future[tuple[list[Any], str | None]]:
        return submit(self._ask(lambda session: session.list_tools()))

    def call(self, tool: str, arguments: dict[str, Any]) -> Future[Any]:
        """A call that cannot be cancelled. Many servers work on regardless, and only an answer shows their end."""
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()

        async def call() -> None:
            try:
                answer.set_result(await self._ask(lambda session: session.call(tool, arguments)))
            except Exception as error:
                answer.set_exception(error)

        submit(call())
        return answer

    def stop(self) -> Future[Any] | None:
        """Begin to stop the server, if it was ever started."""
        return submit(_stop(list(self._sessions))) if self._sessions else None

    async def _ask(self, request: Callable[["Session"], Awaitable[Any]]) -> Any:
        from prefect_skillweaver.skills.mcp.session import SessionExpiredError

        try:
            return await request(self._session())
        except SessionExpiredError:  # The server did nothing, so even a write may be sent again.
            return await request(self._session())

    def _warn_of_stray_text(self) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("The MCP server %s prints other text among its messages; that is ignored.", self._name)

    def _session(self) -> "Session":
        from prefect_skillweaver.skills.mcp.session import Session

        if not (self._sessions and self._sessions[-1].usable):
            session = Session(*self._recipe, self._warn_of_stray_text)
            _running.add(session)
            session.owner.add_done_callback(lambda _: _running.discard(session))
            self._sessions = [*(ending for ending in self._sessions if ending in _running), session]
            # Registered last so as to run first, before the exit handler that removes temporary files.
            atexit.unregister(_stop_all)
            atexit.register(_stop_all)
        return self._sessions[-1]


async def _stop(sessions: list["Session"]) -> None:
    await asyncio.gather(*(session.stop() for session in sessions))


def _stop_all() -> None:
    submit(_stop(list(_running))).result()
