"""The service that the speculation benchmarks call, in a process of its own, over plain HTTP and over MCP.

Each call sleeps for a set time, in one of a set number of slots. A call that its client gives up still runs to its end.
"""

import asyncio
import functools
import hashlib
import inspect
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx


def next_key(key: str, version: int) -> str:
    return hashlib.sha256(f"{key} {version}".encode()).hexdigest()[:8]


def results_for(query: str) -> list[dict[str, str]]:
    return [{"url": f"https://pages.example/{next_key(query, rank)}"} for rank in range(5)]


def _serve(listener: socket.socket) -> None:
    import uvicorn
    from mcp.server import MCPServer
    from starlette.requests import Request
    from starlette.responses import JSONResponse

    server = MCPServer("store", log_level="CRITICAL")
    state: dict[str, Any] = {"calls": 0}

    async def work() -> None:
        state["calls"] += 1
        async with state["gate"]:
            await asyncio.sleep(state["seconds"])

    async def read(key: str) -> dict[str, str]:
        await work()
        return {"next": next_key(key, state["version"])}

    async def search(query: str) -> dict[str, Any]:
        await work()
        return {"results": results_for(query)}

    async def choose(results: list[dict[str, str]]) -> dict[str, str]:
        await work()
        return results[state["choice"]]

    async def fetch(url: str) -> dict[str, str]:
        await work()
        return {"page": url}

    async def configure(slots: int = 1000, **changes: Any) -> int:
        calls: int = state["calls"]
        state.update(changes, calls=0, gate=asyncio.Semaphore(slots))
        return calls

    tools: dict[str, Any] = {tool.__name__: tool for tool in (read, search, choose, fetch, configure)}
    for tool in (read, search, choose, fetch):
        server.add_tool(tool)

    async def answer(request: Request) -> JSONResponse:
        return JSONResponse(await tools[request.path_params["tool"]](**await request.json()))

    server.custom_route("/call/{tool}", ["POST"])(answer)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])


@dataclass
class Service:
    url: str

    def __post_init__(self) -> None:
        self._limits = httpx.Limits(max_connections=None)
        self._client = httpx.Client(base_url=self.url, timeout=300, limits=self._limits, trust_env=False)
        self._async_clients: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}

    def call(self, tool: str, **arguments: Any) -> Any:
        return self._client.post(f"/call/{tool}", json=arguments).raise_for_status().json()

    async def acall(self, tool: str, **arguments: Any) -> Any:
        loop = asyncio.get_running_loop()
        if loop not in self._async_clients:  # with no TLS to check, loading the certificates would only add time
            self._async_clients[loop] = httpx.AsyncClient(
                base_url=self.url, timeout=300, limits=self._limits, trust_env=False, verify=False
            )
        response = await self._async_clients[loop].post(f"/call/{tool}", json=arguments)
        return response.raise_for_status().json()

    def mcp_library(self, folder: Any) -> Any:
        from prefect_skillweaver import Library

        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"store": {"url": f"{self.url}/mcp"}}}))
        policy = '[skills."store/*"]\nread_only = true\nmax_age = 30\n[servers.store]\nconcurrency = 8\n'
        (folder / "skillweaver.toml").write_text(f'sources = ["mcp.json"]\n{policy}')
        return Library.from_config(folder / "skillweaver.toml")


@contextmanager
def running() -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "benchmarks.speculation_service", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield Service(f"http://127.0.0.1:{listener.getsockname()[1]}")
            finally:
                process.kill()


def timed(body: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    """A flow's function, which adds the time that each run spends inside it to a list."""

    @contextmanager
    def timer() -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds.append(time.perf_counter() - started)

    async def run_async(*arguments: Any, **keywords: Any) -> Any:
        with timer():
            return await body(*arguments, **keywords)

    return functools.wraps(body)(run_async if inspect.iscoroutinefunction(body) else timer()(body))


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
