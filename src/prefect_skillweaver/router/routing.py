"""What a planner is asked, and what it answers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.plan.model import Plan

Status = Literal["ready", "needs_input", "unsure", "no_skill"]


@dataclass(frozen=True)
class Subtask:
    """One atomic part of a request."""

    text: str
    candidates: tuple[str, ...] = ()
    """Up to ten skill ids, the chosen one first."""
    step: str | None = None
    """The id of the step that serves it."""
    doubt: str | None = None
    """Why the planner is not sure of this part, or why no skill fits, in words for the user."""
    unclear: tuple[str, ...] = ()
    """The plan's parameters whose values are guesses, where confirming them would settle the doubt."""


@dataclass(frozen=True)
class Routing:
    """A planner's answer. A plan that is only a guess carries `status: unsure` itself."""

    request: str
    status: Status
    subtasks: tuple[Subtask, ...]
    plan: Plan | None

    def sure_plan(self) -> Plan:
        """The plan, unless it is a guess or leaves a part of the request out."""
        if self.plan is not None and self.status in ("ready", "needs_input"):
            return self.plan
        doubts = [f"- {part.text}: {part.doubt}" for part in self.subtasks if part.doubt]
        if self.status == "no_skill":
            raise RoutingError("\n".join(["No skill fits a part of the request. Add one, or reword it.", *doubts]))
        advice = "The plan is only a guess. Reword the request, pin a skill, or save the plan and review it."
        raise RoutingError("\n".join([advice, *doubts]))

    def to_dict(self) -> dict[str, Any]:
        subtasks = [
            {"text": part.text, "candidates": list(part.candidates)} | ({"doubt": part.doubt} if part.doubt else {})
            for part in self.subtasks
        ]
        return {"status": self.status, "subtasks": subtasks, "plan": self.plan.to_dict() if self.plan else None}


class Planner(Protocol):
    def plan(
        self, request: str, *, candidates: Collection[str] | None = None, pins: Mapping[int, str] | None = None
    ) -> Routing:
        """Route a request. `candidates` are the only ids allowed; `pins` fix a sub-task's skill, by position."""
