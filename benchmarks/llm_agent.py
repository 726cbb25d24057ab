"""Recorded retail episodes through the real agent step, with speculation on and off.

The model is a scripted server that gives each episode's recorded turns. A model turn and a tool call take the same
time, `--unit`. Each episode is one flow run on a local Prefect server, with its task runs and its write journal. The
agent step is timed, and so is the whole run, which also learns from the episode and stores its artifacts. Where the
recorded agent spoke to its customer, the agent calls `ask_user`, which answers at once and which no early call may
overtake. Every read-only tool has a `max_age` of 30 units.

Episodes are split in five by task, and each part runs knowing the patterns of the other four. Several episodes run at
once, each on its own data, so that one's writes do not spoil another's reads. A full run takes about four minutes.
"""

import argparse
import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

from benchmarks.harness import prefect_server, report, scratch_home
from prefect_skillweaver import Library, Plan
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.flows.launch import execute
from prefect_skillweaver.flows.report import StepEvent
from prefect_skillweaver.llm.scripted import Reply, Request, ScriptedServer
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.replay import teach
from prefect_skillweaver.speculation.traces import (
    Episode,
    ModelTurn,
    Tool,
    ToolCall,
    UserText,
    read_episodes,
    read_tools,
)
from prefect_skillweaver.values import canonical

FOLDS = 5
ASK_USER = "ask_user"


def as_one_task(episode: Episode) -> Episode:
    """The episode as an agent step has it: each later text of the customer is the result of a call."""
    events = episode.events[: max(at for at, one in enumerate(episode.events) if isinstance(one, ModelTurn)) + 1]
    converted = [events[0]]
    for number, (before, event) in enumerate(pairwise(events)):
        if isinstance(event, UserText) and isinstance(before, ModelTurn):
            converted.append(ToolCall(type="call", tool=ASK_USER, arguments={"n": number}, result=event.text, turn=-1))
        converted.append(event)
    return Episode(task_id=episode.task_id, events=converted)


def turns_of(episode: Episode) -> list[list[ToolCall]]:
    return [beat for beat in episode.beats() if isinstance(beat, list)]


def skills_of(episode: Episode, tools: Mapping[str, Tool], unit: float) -> list[Skill]:
    """Tools that answer as they did in the episode, at the same point between its writes."""
    writes = {name for name, tool in tools.items() if not (tool.read_only or tool.local)}
    recorded: dict[str, dict[int, ToolCall]] = {}
    written, data = [0], (uuid4().hex,)
    for call in episode.calls:
        recorded.setdefault(canonical([call.tool, call.arguments]), {})[written[0]] = call
        written[0] += call.tool in writes
    written[0] = 0

    def stand_in(name: str, tool: Tool) -> Skill:
        async def answer(**arguments: Any) -> Any:
            calls = recorded.get(canonical([name, arguments]), {})
            call = calls.get(written[0]) or next(iter(calls.values()), None)
            await asyncio.sleep(unit * (name != ASK_USER))
            written[0] += name in writes
            if call and call.error:
                raise ValueError(call.result)
            return call and call.result

        # A local tool is neither worth starting early nor a wait, so it is the one that costs too much.
        age, cost = 30 * unit * (name not in writes and name != ASK_USER), 1e9 if tool.local else 1
        policy = Policy(read_only=name not in writes, max_age=age, cost=cost, resources=data, concurrency=1000)
        schema = tool.input_schema.model_dump() if tool.input_schema else {}
        return Skill(f"tools/{name}", name, "tools", "python", input_schema=schema, policy=policy, function=answer)

    return [stand_in(name, tool) for name, tool in {**tools, ASK_USER: Tool(read_only=True)}.items()]


class Player:
    def __init__(self, episodes: list[Episode], tools: Mapping[str, Tool], unit: float) -> None:
        self.episodes, self.tools, self.unit = episodes, tools, unit

    def model(self, request: Request) -> Reply:
        number = int(re.findall(r'Data: "e(\w+)"', request.messages[1]["content"])[0])
        turns = turns_of(self.episodes[number])[len(request.messages) // 2 - 1 :]
        calls = [{"skill": f"tools/{call.tool}", "arguments": call.arguments} for turn in turns[:1] for call in turn]
        return Reply({"next": {"calls": calls} if calls else {"answer": "Done."}}, self.unit)

    def play(self, number: int, config: Config, speculate: bool) -> Counter[str]:
        episode = self.episodes[number]
        arguments = {"task": episode.events[0].text, "data": f"e{number}", "skills": ["tools/*"]}
        plan = Plan.from_dict({"steps": [{"id": "serve", "skill": "llm/agent", "arguments": arguments}]})
        library = Library(*skills_of(episode, self.tools, self.unit), config=config)
        began = time.perf_counter()
        events: list[StepEvent] = []
        run = execute(
            plan, library, {}, speculate=speculate, principal=f"fold {number % FOLDS}", listener=events.append
        )
        seconds = time.perf_counter() - began
        assert run.state == "COMPLETED", run.errors
        made = len(run.results["serve"]["calls"])
        early = {"hits": run.speculation.committed, "wasted": run.speculation.discarded}
        return Counter(run=seconds, loop=events[-1].seconds, calls=made, **early)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds traces/retail")
    parser.add_argument("--unit", type=float, default=1.0, help="seconds of a model turn, and of a tool call")
    parser.add_argument("--jobs", type=int, default=12, help="episodes at once")
    parser.add_argument("--limit", type=int, help="play only so many episodes")
    options = parser.parse_args()
    logging.disable(logging.ERROR)  # Some recorded calls fail.
    folder = options.data / "traces" / "retail"
    episodes = [as_one_task(episode) for episode in read_episodes(folder / "episodes.jsonl")]
    assert len({episode.task_id for episode in episodes}) == len(episodes), "the folds need one episode a task"
    player, numbers = Player(episodes, read_tools(folder / "tools.json"), options.unit), range(len(episodes))
    played = sorted(numbers, key=lambda number: number % FOLDS)[: options.limit]
    with scratch_home(), prefect_server(), ScriptedServer(player.model) as server:
        config = Config(llm=server.config(pacing=False, agent={"width": 16, "max_turns": 100, "max_tokens": 10**7}))
        for fold in {number % FOLDS for number in played}:
            known = [episodes[number] for number in numbers if number % FOLDS != fold]
            teach(Library(*skills_of(episodes[0], player.tools, 1), config=config), known, principal=f"fold {fold}")
        player.play(0, config, speculate=False)
        with ThreadPoolExecutor(options.jobs) as pool:
            jobs = {
                (number, speculate): pool.submit(copy_context().run, player.play, number, config, speculate)
                for number in played
                for speculate in (False, True)
            }
    off, on = (sum((job.result() for key, job in jobs.items() if key[1] is mode), Counter()) for mode in (False, True))
    assert on["calls"] == off["calls"]
    times = {
        label: {"off (s)": off[key], "on (s)": on[key], "less time (%)": 100 * (1 - on[key] / off[key])}
        for label, key in {"agent step": "loop", "whole flow run": "run"}.items()
    }
    figures = {
        "model": f"scripted, {options.unit:g} s a turn and a tool call",
        "episodes": len(jobs) // 2,
        **times,
        "early calls committed": on["hits"],
        "early calls wasted": on["wasted"],
    }
    report("llm_agent", figures, save=options.limit is None)


if __name__ == "__main__":
    main()
