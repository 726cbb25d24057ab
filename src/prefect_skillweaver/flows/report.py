"""What a run tells whoever started it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from prefect_skillweaver.llm.usage import Usage
from prefect_skillweaver.speculation.account import Report
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.values import to_display

StepState = Literal["running", "completed", "committed", "skipped", "failed", "not_run", "waiting", "reused", "dry_run"]


@dataclass(frozen=True)
class StepEvent:
    """A step has changed state."""

    step: str
    state: StepState
    seconds: float = 0
    detail: str = ""


Listener = Callable[[StepEvent], None]


@dataclass(frozen=True)
class Call:
    """A call that was not made: it waits for a person, or the run is dry."""

    step: str
    item: int | str | None
    reason: Literal["approval", "unknown_outcome", "arguments_changed", "dry_run"]
    skill: str
    arguments: Mapping[str, Any]

    @property
    def place(self) -> Place:
        return Place(self.step, self.item)

    def to_dict(self) -> dict[str, Any]:
        place = {"step": self.step, "item": self.item, "reason": self.reason, "skill": self.skill}
        return place | {"arguments": to_display(dict(self.arguments))}


@dataclass
class RunReport:
    """How a run ended. Only finished steps have results."""

    flow_run_id: str | None = None
    url: str | None = None
    state: str = "PENDING"
    results: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """By step; an error of the run as a whole is under the empty name."""
    speculation: Report = field(default_factory=Report)
    tokens: Usage = field(default_factory=Usage)
    waiting: list[Call] = field(default_factory=list)
    would_call: list[Call] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 3 if self.waiting or self.state in ("PAUSED", "SCHEDULED") else 0 if self.state == "COMPLETED" else 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "flow_run_id": self.flow_run_id,
            "url": self.url,
            "state": self.state,
            "results": {step: to_display(value) for step, value in self.results.items()},
            "errors": self.errors,
            "speculation": self.speculation.to_dict(),
            "tokens": vars(self.tokens),
            "waiting": [call.to_dict() for call in self.waiting],
            "would_call": [call.to_dict() for call in self.would_call],
        }
