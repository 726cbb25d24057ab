"""The Prefect API that a run talks to: the configured one, or else a temporary server.

The temporary server is Prefect's own, on Prefect's own database. It is launched here, not by Prefect, so that it
loads while the caller does other work, and so that it ends with the caller even if the caller is killed.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Self

from prefect_skillweaver.errors import ConfigError, RunError
from prefect_skillweaver.values import shorten

_HOST = "127.0.0.1"
_START_SECONDS = 300
_STOP_SECONDS = 60


class Server:
    """Entering begins the start and returns at once; `connected()` waits for the rest."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._process: _Process | None = None

    def __enter__(self) -> Self:
        from prefect.settings import get_current_settings

        if not get_current_settings().api.url:
            self._process = _Process(self._cleanup.enter_context(tempfile.TemporaryFile()))
            self._cleanup.callback(self._process.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def temporary(self) -> bool:
        return self._process is not None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait until the API answers. Flows that run inside the block use it."""
        if self._process is None:
            _require_reachable()
            yield
            return
        self._process.open_database()
        # The engine takes seconds to import, which is free while the server starts.
        import prefect.flow_engine  # noqa: F401
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import PREFECT_API_URL, temporary_settings

        with temporary_settings({PREFECT_API_URL: self._process.wait()}):
            try:
                yield
            finally:
                # Task runs and logs are sent in the background, and must arrive before the server stops.
                EventsWorker.drain_all(timeout=_STOP_SECONDS)
                APILogWorker.drain_all(timeout=_STOP_SECONDS)


def _require_reachable() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise ConfigError(
                f"The Prefect API at {client.api_url.copy_with(userinfo=b'')} does not answer: {fault}. Start it with "
                "`prefect server start`, or unset PREFECT_API_URL, also in your profile, to use a temporary server."
            )


class _Process:
    """The server's process. A line on its input lets it open the database, and the end of its input stops it."""

    def __init__(self, log: IO[bytes]) -> None:
        quiet = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1", "PREFECT_UI_ENABLED": "false"}
        self._log = log
        self._opened = False
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            env=os.environ | quiet,
            start_new_session=True,  # It must outlive Ctrl-C, to record how the run ended.
        )
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout

    def open_database(self) -> None:
        self._opened = True
        with suppress(OSError):  # `wait` says why it has gone.
            self._input.write(b"\n")

    def wait(self) -> str:
        """The API's URL, once it answers."""
        from http.client import HTTPConnection, HTTPException

        try:
            connection = HTTPConnection(_HOST, int(self._output.readline()), timeout=_START_SECONDS)
            connection.request("GET", "/api/health")
            connection.getresponse().close()
            connection.close()
        except (ValueError, OSError, HTTPException) as cause:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            reason = next((line for line in reversed(lines) if "Error" in line), str(cause))
            raise RunError(
                f"Prefect's temporary server did not start: {shorten(reason)}. Check PREFECT_HOME and the database "
                "in it, or set PREFECT_API_URL to a running server."
            ) from cause
        return f"http://{_HOST}:{connection.port}/api"

    def stop(self) -> None:
        self._input.close()
        # Killing it in the middle of a migration could break the database; before that, it has nothing to lose.
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_STOP_SECONDS if self._opened else 0)
        self._child.kill()
        self._child.wait()
        self._output.close()


def _serve() -> None:
    announce = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import uvicorn
    from filelock import AsyncFileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)

    class TakingTurns(uvicorn.Server):
        """Two servers that migrate one database at the same time break each other."""

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            async with AsyncFileLock(home / "skillweaver-start.lock"):
                await super().startup(sockets)

    server = TakingTurns(uvicorn.Config(create_app(ephemeral=True, final=True), lifespan="on", log_level="error"))
    if not os.read(0, 1):
        return

    def stop_with_parent() -> None:
        os.read(0, 1)
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    # With the protocol named, asyncio turns off Nagle's algorithm, which would delay each answer by 40 ms.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind((_HOST, 0))
        listener.listen()
        with announce:
            print(listener.getsockname()[1], file=announce)
        server.run([listener])


if __name__ == "__main__":
    _serve()
