"""The front end for compiled plans: it follows a run down the DAG and keeps a forecast for each step ahead."""

import asyncio
import graphlib
import heapq
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import Bindings
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Fate, Finish, Outcome
from prefect_skillweaver.speculation.forecast import Forecast, Forecaster
from prefect_skillweaver.speculation.predictors import Prediction
from prefect_skillweaver.speculation.speculator import Scope

MAX_WAITING = 32
"""A step that waits for more steps than this is not looked at yet, which keeps a wide join's cost linear."""


@dataclass(eq=False)
class _Node:
    step: Step
    skill: Skill
    waiting: set[str]
    """The upstream steps that have not finished."""
    rank: int
    downstream: list["_Node"] = field(default_factory=list)
    depth: int | None = None
    """How many unfinished steps it is behind. None while one of them may not be overtaken."""
    forecast: Forecast | None = None
    confirmed: bool = False
    over: bool = False
    since: int = 0
    """The moment at which the last upstream step that may not be overtaken finished."""
    upstream_finish: Finish = field(default_factory=Finish)
    calls_finish: Finish = field(default_factory=Finish)

    @property
    def overtakable(self) -> bool:
        """Whether it may start early, which is also whether another step may start ahead of it."""
        return self.skill.policy.may_start_early and not self.step.approval


class Lookahead:
    """Speculation for one run of a checked plan. The runtime tells it of each call and of each step's end.

    A `draft` is a plan that may never run, such as one that a model is still writing. Its launches have no owner, so
    the steps of the real plan can adopt them.
    """

    def __init__(
        self, scope: Scope, plan: Plan, parameters: Mapping[str, Any], clock: datetime, *, draft: bool = False
    ) -> None:
        self.scope = scope
        self._draft = draft
        self._launcher = scope.launcher
        self._loop = asyncio.get_running_loop()
        self._nodes = _nodes(scope, plan) if scope.enabled else {}
        self._ranked = list(self._nodes.values())
        early = [(node.step, node.skill) for node in self._ranked if node.overtakable]
        self._forecaster = Forecaster(scope, plan.name, early, Bindings(parameters, clock=clock))

    def start(self) -> None:
        """Launch what can be predicted before any step has run."""
        if not self._draft:
            self._launcher.withdraw(None)
            self._launcher.listeners.clear()
        self._launcher.listeners.append(self._early_result)
        self._revise(self._ranked)

    async def confirm(
        self,
        step_id: str,
        skill: Skill,
        arguments: Mapping[str, Any],
        call: Callable[[], Awaitable[Any]],
        item: int | None = None,
    ) -> Outcome:
        """The result of one call of a step: that of a matching early call, or else of `call`."""
        node = self._nodes.get(step_id)
        if node is None:
            return await self.scope.confirm(skill, arguments, call, step=step_id)
        node.confirmed = True
        self._launcher.withdraw(step_id)
        since = node.since if node.overtakable else freshness.moment()
        outcome = await self.scope.confirm(skill, arguments, call, step=step_id, since=since)
        now = self._loop.time()
        node.calls_finish.include(now, now + outcome.seconds_saved)
        return outcome

    def finished(self, step_id: str, value: Any) -> None:
        """A step has its result."""
        if node := self._end(step_id):
            # A result reused from a journal or a cache says nothing of what the call returns today.
            self._forecaster.observe(node.step, node.skill, value, node.forecast if node.confirmed else None)
            for follower in node.downstream:
                follower.waiting.discard(step_id)
            self._revise(node.downstream)

    def ended(self, step_id: str) -> None:
        """A step was skipped, failed or will not run. Nothing starts early on the strength of it."""
        if node := self._end(step_id):
            node.depth = node.forecast = None
            self._revise(node.downstream)

    def _end(self, step_id: str) -> _Node | None:
        node = self._nodes.get(step_id)
        if node is None or node.over:
            return None
        node.over = True
        self._launcher.abandon(step_id, Fate.MISPREDICTED if node.confirmed else Fate.NOT_NEEDED)
        now = self._loop.time()
        unaided = now + node.upstream_finish.lead + node.calls_finish.lead
        self.scope.account.finish.include(now, unaided)
        since = node.since if node.overtakable else freshness.moment()
        for follower in node.downstream:
            follower.since = max(follower.since, since)
            follower.upstream_finish.include(now, unaided)
        return node

    def _early_result(self, step_id: str | None) -> None:
        if step_id is None:
            self._revise(self._ranked)
        elif step_id in self._nodes:
            self._revise(self._nodes[step_id].downstream)

    def _revise(self, nodes: Iterable[_Node]) -> None:
        """Forecast some steps afresh, upstream first, and go on down only as far as something changes."""
        queued = {node.rank for node in nodes if node.overtakable}
        heap = sorted(queued)
        while heap:
            node = self._ranked[heapq.heappop(heap)]
            if node.over or not self._update(node):
                continue
            for follower in node.downstream:
                if follower.overtakable and follower.rank not in queued:
                    queued.add(follower.rank)
                    heapq.heappush(heap, follower.rank)
        self._launcher.advance()

    def _update(self, node: _Node) -> bool:
        """Forecast one step, and say whether that changed anything for the steps after it."""
        before = (node.depth, node.forecast)
        node.depth = self._depth(node)
        if node.depth is None:
            node.forecast = None
            if before[0] is not None:
                self._launcher.abandon(node.step.id, Fate.NOT_NEEDED)
        else:
            ahead = {step_id: self._nodes[step_id].forecast for step_id in node.waiting}
            node.forecast = self._forecaster.forecast(node.step, node.skill, ahead, self._draft)
            if (node.depth, node.forecast) != before:
                self._expect(node, node.forecast)
        return (node.depth, node.forecast) != before

    def _depth(self, node: _Node) -> int | None:
        if len(node.waiting) > MAX_WAITING:
            return None
        depth = 0
        for step_id in node.waiting:
            upstream = self._nodes[step_id].depth
            if upstream is None:
                return None
            depth = max(depth, upstream + 1)
        return depth if depth <= self.scope.library.config.speculation.depth else None

    def _expect(self, node: _Node, forecast: Forecast) -> None:
        step = node.step
        if node.confirmed:
            return
        if forecast.calls is None:
            self._launcher.withdraw(step.id)
            self._launcher.prepare(node.skill)
        elif forecast.chance_to_run == 0:
            self._launcher.abandon(step.id, Fate.NOT_NEEDED)
        else:
            timeout = step.timeout or (node.skill.task and node.skill.task.timeout_seconds)
            owner, reason = (None, "it is in a draft of the plan") if self._draft else (step.id, forecast.reason)
            predictions = [
                Prediction(call, forecast.probability, reason, owner, timeout, planned=not self._draft)
                for call in forecast.calls[: step.concurrency]
            ]
            if self._draft:
                self._launcher.suggest(None, predictions)
            else:
                self._launcher.expect(step.id, predictions, node.since)
        if not node.waiting:  # the runtime is about to make the call itself
            self._launcher.withdraw(step.id)


def _nodes(scope: Scope, plan: Plan) -> dict[str, _Node]:
    """The steps, upstream first; or none at all if no skill may start early."""
    skills = {name: scope.library.get(name) for name in {step.skill for step in plan.steps}}
    if not any(skill.policy.may_start_early for skill in skills.values()):
        return {}
    steps = {step.id: step for step in plan.steps}
    upstream = {step.id: step.upstream for step in plan.steps}
    nodes: dict[str, _Node] = {}
    for rank, step_id in enumerate(graphlib.TopologicalSorter(upstream).static_order()):
        nodes[step_id] = _Node(steps[step_id], skills[steps[step_id].skill], set(upstream[step_id]), rank)
        for before in upstream[step_id]:
            nodes[before].downstream.append(nodes[step_id])
    return nodes
