"""One chain of calls, written in each of the ways that are compared.

In a chain each call needs the one before it, so the full parallelism that `.submit` and LangGraph are given has nothing
to run side by side. Prefect flows are timed inside the flow's function. For a plan that includes its journal, its
history and its artifacts; `@speculative` saves history and publishes after the function has returned. LangGraph has no
checkpointer, and its graph is compiled before the clock starts. All MCP calls go through the same client.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from prefect import flow, task

from benchmarks.harness import scratch_home
from benchmarks.speculation_service import Service, timed
from prefect_skillweaver import Library, Plan, compile_flow, skill, speculative

BASELINES = (".submit", "LangGraph")


@dataclass(frozen=True)
class Link:
    """A call, whose one argument is a field of the result before it."""

    tool: str
    parameter: str
    field: str | None = None


class _State(TypedDict):
    value: Any


def functions(service: Service, *, awaited: bool) -> dict[str, Any]:
    def read(key: str) -> Any:
        return service.call("read", key=key)

    def search(query: str) -> Any:
        return service.call("search", query=query)

    def choose(results: list[dict[str, str]]) -> Any:
        return service.call("choose", results=results)

    def fetch(url: str) -> Any:
        return service.call("fetch", url=url)

    tools: list[Any] = [read, search, choose, fetch]
    return {tool.__name__: _awaiting(tool, service.acall) if awaited else tool for tool in tools}


def _awaiting(tool: Any, send: Any) -> Any:
    async def call(**arguments: Any) -> Any:
        return await send(tool.__name__, **arguments)

    made: Any = call
    made.__name__, made.__signature__ = tool.__name__, inspect.signature(tool)
    return _by_keyword(made)


def _by_keyword(function: Any) -> Any:
    """Prefect passes arguments by position where a signature allows it."""
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in function.__signature__.parameters.values()]
    function.__signature__ = function.__signature__.replace(parameters=parameters)
    return function


def plan_of(chain: Sequence[Link]) -> Plan:
    steps = []
    for index, link in enumerate(chain):
        value = {"$step": f"s{index - 1}", "$path": link.field} if index else {"$param": "start"}
        steps.append({"id": f"s{index}", "skill": link.tool, "arguments": {link.parameter: value}})
    return Plan.from_dict({"name": "chain", "parameters": {"start": {"type": "string"}}, "steps": steps})


def _argument(link: Link, before: Any) -> dict[str, Any]:
    return {link.parameter: before[link.field] if link.field else before}


def _by_hand(chain: Sequence[Link], tasks: dict[str, Any], style: str) -> Any:
    def called(start: str) -> Any:
        value: Any = start
        for link in chain:
            value = tasks[link.tool](**_argument(link, value))
        return value

    def submitted(start: str) -> Any:
        value: Any = start
        for link in chain:
            value = tasks[link.tool].submit(**_argument(link, value)).result()
        return value

    async def awaited(start: str) -> Any:
        value: Any = start
        for link in chain:
            value = await tasks[link.tool](**_argument(link, value))
        return value

    bodies: dict[str, Any] = {"sync": called, "submitted": submitted, "async": awaited}
    return flow(bodies[style])


def _graph(chain: Sequence[Link], tools: dict[str, Any]) -> Callable[[str], Any]:
    def node(link: Link) -> Any:
        async def call(state: _State) -> _State:
            return {"value": await tools[link.tool](**_argument(link, state["value"]))}

        return call

    builder = StateGraph(_State).add_sequence([(f"s{index}", node(link)) for index, link in enumerate(chain)])
    graph = builder.add_edge(START, "s0").compile()

    async def run(start: str) -> Any:
        return (await graph.ainvoke({"value": start}))["value"]

    return run


@contextmanager
def contender(name: str, transport: str, chain: Sequence[Link], service: Service) -> Iterator[Callable[[str], Any]]:
    """With no history: a function that runs the chain once, and gives its last result and its seconds."""
    seconds: list[float] = []
    with scratch_home() as home, asyncio.Runner() as runner:
        tools = functions(service, awaited=name in ("LangGraph", "@speculative, async"))
        library = Library(
            *(skill(tool, read_only=True, max_age=30) for tool in functions(service, awaited=True).values())
        )
        if transport == "MCP":
            library = service.mcp_library(home)
            tools = {key: _awaiting(tool, _sender(library)) for key, tool in tools.items()}
        run: Any
        if name == "LangGraph":
            run = timed(_graph(chain, tools), seconds)
        else:
            run = _flow(name, chain, tools, library)
            run.fn = timed(run.fn, seconds)

        def once(start: str) -> tuple[Any, float]:
            result = run(start)
            result = runner.run(result) if inspect.iscoroutine(result) else result
            return result.get(f"s{len(chain) - 1}", result), seconds[-1]

        with library:
            yield once


def _sender(library: Library) -> Any:
    return lambda tool, **arguments: library.call(library.get(tool), arguments)


def _flow(name: str, chain: Sequence[Link], tools: dict[str, Any], library: Library) -> Any:
    if name.startswith("plan"):
        return compile_flow(plan_of(chain), library, speculate=name == "plan")
    if name == ".submit":
        return _by_hand(chain, {key: task(tool) for key, tool in tools.items()}, "submitted")
    tasks = {key: speculative(max_age=30)(task(tool)) for key, tool in tools.items()}
    return _by_hand(chain, tasks, name.removeprefix("@speculative, "))
