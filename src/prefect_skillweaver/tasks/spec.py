"""What goes into a task run, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import TaskRunResult


@dataclass(frozen=True)
class TaskSpec:
    """How a task run appears, and the limits that the plan puts on it."""

    id: UUID
    name: str
    upstream: Sequence[UUID] = ()
    retries: int | None = None
    timeout: float | None = None

    def task_inputs(self) -> dict[str, Any]:
        """Its edges. Prefect infers them from `id()` of the arguments, which loses some and invents others."""
        return {"wait_for": [TaskRunResult(id=before) for before in self.upstream]}


@dataclass(frozen=True)
class Done:
    """A call's value, and the name of the Completed state that says where it came from."""

    value: Any = None
    state: str = "Completed"
    message: str | None = None
