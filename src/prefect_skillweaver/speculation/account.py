"""What speculation did in one scope. It holds no argument and no result, so it is safe to show and to store."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from prefect_skillweaver.skills.model import Skill


class Fate(StrEnum):
    """What became of an early call."""

    COMMITTED = "committed"
    MISPREDICTED = "its arguments were not the confirmed ones"
    NOT_NEEDED = "no confirmed call asked for it"
    FAILED = "it failed"
    EXPIRED = "it was older than max_age"
    OVERWRITTEN = "a write may have changed its result"
    REJECTED = "the skill's validator did not agree"
    GAVE_WAY = "it gave way to a confirmed call"
    OVERTOOK = "a wait or an approval came after it"


class Restraint(StrEnum):
    """Why a skill did not start early."""

    UNLIKELY = "its calls were not predicted with enough confidence"
    FAST = "it answers too fast to gain anything"
    SLOW = "it takes longer than its max_age"
    MISSING = "its early calls kept missing"
    BUDGET = "the budget was spent"
    REQUIRES = "what it requires had not succeeded"
    WRITE = "a write was in progress"
    BUSY = "it had no slot to spare (an MCP server needs a concurrency above 1)"
    SCHEMA = "its predicted arguments did not fit its schema"
    ARGUMENTS = "its arguments are not plain values of the declared types"


NOTHING_PREDICTED = "no call was predicted. Predictions come from earlier runs, and never reach past a write or a wait"


@dataclass(frozen=True)
class Outcome:
    """The result of a confirmed call."""

    value: Any
    committed: bool = False
    """Whether an early call gave it."""
    seconds_saved: float = 0


@dataclass(frozen=True)
class Entry:
    """One early call: why it started, and why it was committed or dropped."""

    skill: str
    step: str | None
    reason: str
    probability: float
    fate: Fate
    started: float
    """Seconds after the scope opened."""
    seconds_saved: float = 0
    """How much sooner its own step had the result."""

    @property
    def committed(self) -> bool:
        return self.fate is Fate.COMMITTED


@dataclass(frozen=True)
class Report:
    """The totals, and each launch."""

    launched: int = 0
    committed: int = 0
    discarded: int = 0
    seconds_saved: float = 0
    """On the critical path: a head start for a step that nothing waited for counts for nothing."""
    launches: tuple[Entry, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"launches": [asdict(entry) | {"fate": entry.fate.value} for entry in self.launches]}


@dataclass
class Finish:
    """When the last of some pieces of work ended, and when the last would have without speculation."""

    actual: float = 0
    unaided: float = 0

    def include(self, actual: float, unaided: float) -> None:
        self.actual = max(self.actual, actual)
        self.unaided = max(self.unaided, unaided)

    @property
    def lead(self) -> float:
        return self.unaided - self.actual


class Account:
    """Collects a scope's report."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.finish = Finish()
        self._restraints: dict[str, Restraint] = {}

    def restrain(self, restraint: Restraint, skill: Skill) -> None:
        self._restraints[skill.id] = restraint

    def why_idle(self) -> str:
        """Why nothing started early."""
        reasons = [f"{skill}: {restraint}" for skill, restraint in self._restraints.items()]
        return "; ".join(reasons[:10]) or NOTHING_PREDICTED

    def report(self) -> Report:
        entries = tuple(sorted(self.entries, key=lambda entry: entry.started))
        committed = sum(entry.committed for entry in entries)
        return Report(len(entries), committed, len(entries) - committed, round(self.finish.lead, 3), entries)
