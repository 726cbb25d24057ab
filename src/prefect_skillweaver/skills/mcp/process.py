"""A stdio server's process: starting it, watching it, and leaving nothing of it behind."""

import os
import re
import shutil
import signal
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, cast

import psutil
from mcp.client.stdio import StdioServerParameters, stdio_client

from prefect_skillweaver.skills.mcp.settings import Launch

_MARK = "MCP_LAUNCH_ID"
_NETWORK = re.compile(
    "(https?|all|no)_proxy|ssl_cert_(file|dir)|requests_ca_bundle|node_extra_ca_certs|uv_native_tls", re.IGNORECASE
)
_TAIL_BYTES = 1 << 16
_TAIL_LINES = 8


class ServerProcess:
    advice = "Check that its command, run by hand, starts an MCP server over stdio"

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._stderr = tempfile.NamedTemporaryFile("a", prefix="mcp-stderr-")  # noqa: SIM115
        self._last_words = ""
        self._process: psutil.Process | None = None

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        """The SDK's stdio transport, followed by a sweep of the processes that the server leaves."""
        launch, mark = self._launch, uuid.uuid4().hex
        # `uvx` and `npx` need these behind a proxy. One that holds a password goes only where an entry names it.
        network = {key: value for key, value in os.environ.items() if _NETWORK.fullmatch(key) and "@" not in value}
        env = {**network, **launch.env, _MARK: mark}
        parameters = StdioServerParameters(command=_locate(launch), args=list(launch.args), env=env, cwd=launch.cwd)
        try:
            async with stdio_client(parameters, cast(TextIO, self._stderr)) as streams:
                self._process = _child_marked(mark)
                yield streams
        finally:
            # The SDK ends the process group only if its leader lingers. On Windows it uses a job, which always ends.
            if self._process and sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def has_ended(self) -> bool:
        """Whether the process is known to be gone. Its pipes cannot tell, as a child of its own may hold them."""
        try:
            return self._process is not None and self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def last_words(self) -> str:
        """The end of its standard error, as lines to follow a message."""
        if self._stderr.closed:
            return self._last_words
        with Path(self._stderr.name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            text = self._launch.redact(file.read().decode(errors="replace"))
        lines = [f"\n  {line[:300]}" for line in text.splitlines() if line.strip()][-_TAIL_LINES:]
        return "\nIts last output:" + "".join(lines) if lines else ""

    def close(self) -> None:
        self._last_words = self.last_words()
        with suppress(OSError):
            self._stderr.close()


def _locate(launch: Launch) -> str:
    """The command. One installed beside this Python is found even if the environment is not activated."""
    if os.sep in launch.command:
        return str(Path(launch.command).expanduser())
    path = os.pathsep.join([launch.env.get("PATH", os.environ.get("PATH", "")), sysconfig.get_path("scripts")])
    return shutil.which(launch.command, path=path) or launch.command


def _child_marked(mark: str) -> psutil.Process | None:
    """The child that was just started. The SDK does not give its id."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.environ().get(_MARK) == mark:
                return child
    return None
