"""32 agent loops on a server of 4 slots, with pacing off, on by queue metrics, and on by latency.

The model is a scripted server that serves first come, first served, and takes 0.2 s a turn in a slot. Each loop has six
turns, and its tools take 0.02 s, as when speculation has fetched their results. The server has no cache to lose and is
no slower under load, so pacing cannot make it finish sooner: it decides only who waits, and where.
"""

import argparse
import asyncio
import statistics
import time
from typing import Any

from benchmarks.harness import report
from prefect_skillweaver.llm.agent import Agent, Observation, Transcript
from prefect_skillweaver.llm.client import Model
from prefect_skillweaver.llm.scripted import Reply, Request, ScriptedServer
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.builtin import TEXT
from prefect_skillweaver.skills.model import Skill

LOOPS, SLOTS, TURNS = 32, 4, 6
FIRST_TOKEN_SECONDS, WRITING_SECONDS, TOOL_SECONDS = 0.05, 0.15, 0.02
TOOL = Skill("tools/look", "look", "tools", "python", "Look something up.")


def script(request: Request) -> Reply:
    last = len(request.messages) == 2 * TURNS
    answer = {"next": {"answer": "Done."} if last else {"calls": [{"skill": TOOL.id, "arguments": {}}]}}
    return Reply(answer, FIRST_TOKEN_SECONDS, WRITING_SECONDS)


async def act(transcript: Transcript) -> list[Observation]:
    return await asyncio.sleep(TOOL_SECONDS, [Observation("found")])


async def run_loops(agent: Agent, count: int) -> list[float]:
    async def loop() -> float:
        await agent.run(agent.begin("Look it up."), act)
        return time.perf_counter() - began

    began = time.perf_counter()
    return await asyncio.gather(*(loop() for _ in range(count)))


def measure(loops: int, *, pacing: bool, metrics: bool) -> dict[str, Any]:
    with ScriptedServer(script, slots=SLOTS, metrics=metrics) as server:
        agent = Agent(Model(server.config(pacing=pacing)), "loop", {TOOL.id: TOOL}, Shape.of(TEXT), str)
        asyncio.run(run_loops(agent, 1))
        seconds = asyncio.run(run_loops(agent, loops))
    return {
        "mean loop (s)": statistics.mean(seconds),
        "first loop done (s)": min(seconds),
        "all done (s)": max(seconds),
        "longest queue at the server": server.longest_queue,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--loops", type=int, default=LOOPS)
    loops = parser.parse_args().loops
    figures = {
        "model": "scripted",
        "off": measure(loops, pacing=False, metrics=False),
        "on, by metrics": measure(loops, pacing=True, metrics=True),
        "on, by latency": measure(loops, pacing=True, metrics=False),
    }
    report("llm_pacing", figures, save=loops == LOOPS)


if __name__ == "__main__":
    main()
