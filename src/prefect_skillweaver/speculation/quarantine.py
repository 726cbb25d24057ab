"""Early calls and their results, held apart until a confirmed call may take one."""

import asyncio
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Fate
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.muting import Output
from prefect_skillweaver.speculation.predictors import Prediction


@dataclass(eq=False)
class Launch:
    """One early call."""

    prediction: Prediction
    started: float
    moment: int = field(default_factory=freshness.moment)
    task: "asyncio.Task[None]" = field(init=False, repr=False)
    seconds: float | None = None
    """How long it took; set only once it has succeeded."""
    value: Any = field(default=None, repr=False)
    output: Output = field(default_factory=Output, repr=False)
    sent: bool = False
    claimed: bool = False

    @property
    def expires(self) -> float:
        return self.started + self.prediction.call.skill.policy.max_age

    @property
    def overwritten(self) -> bool:
        return freshness.written_since(self.moment, self.prediction.call.skill.policy.resources)

    def staleness(self) -> Fate | None:
        if self.overwritten:
            return Fate.OVERWRITTEN
        return Fate.EXPIRED if asyncio.get_running_loop().time() > self.expires else None

    async def verdict(self, arguments: Mapping[str, Any]) -> Fate:
        """Wait for the remainder of the call, and say whether its result is as good as that of a call made now."""
        if stale := self.staleness():
            return stale
        if not self.task.done():
            await asyncio.wait([self.task], timeout=self.expires - asyncio.get_running_loop().time())
        if self.seconds is None:
            return self.staleness() or (Fate.FAILED if self.task.done() else Fate.EXPIRED)
        if not await self._validator_agrees(arguments):
            return Fate.REJECTED
        # Last, with no await after it: a write may have begun during either wait.
        return self.staleness() or Fate.COMMITTED

    async def _validator_agrees(self, arguments: Mapping[str, Any]) -> bool:
        validator = self.prediction.call.skill.validator
        if validator is None:
            return True
        try:
            async with asyncio.timeout_at(self.expires):
                if inspect.iscoroutinefunction(validator):
                    return bool(await validator(arguments, self.value))
                answer = await asyncio.to_thread(validator, arguments, self.value)
                return bool(await answer if inspect.isawaitable(answer) else answer)
        except Exception:
            return False


class Quarantine:
    """The launches of one scope, and so of one principal, that are neither committed nor dropped."""

    def __init__(self) -> None:
        self._by_step: dict[str | None, list[Launch]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Launch]:
        return iter([launch for launches in self._by_step.values() for launch in launches])

    def of(self, step: str | None) -> list[Launch]:
        """A step's launches that no confirmed call has claimed."""
        return [launch for launch in self._by_step.get(step, ()) if not launch.claimed]

    def hold(self, launch: Launch) -> None:
        self._by_step.setdefault(launch.prediction.step, []).append(launch)
        self._size += 1

    def open_to(self, step: str | None, since: int) -> list[Launch]:
        """The launches that a step could claim: its own and the ownerless, if they began after a moment."""
        return [one for one in self.of(step) + (self.of(None) if step is not None else []) if one.moment > since]

    def claim(self, call: Call, step: str | None, since: int) -> Launch | None:
        """Reserve a launch of the same call. Each can be claimed once."""
        for launch in self.open_to(step, since):
            if launch.prediction.call.key == call.key:
                launch.claimed = True
                return launch
        return None

    def release(self, launch: Launch) -> bool:
        """Stop holding a launch. False if it was not held."""
        launches = self._by_step.get(launch.prediction.step, [])
        if launch not in launches:
            return False
        launches.remove(launch)
        self._size -= 1
        if not launches:
            del self._by_step[launch.prediction.step]
        return True
