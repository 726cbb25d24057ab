"""Naming a call within a run. It imports nothing of Prefect, so that a report can be shown without it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

_MOST_FLAGS = 5


@dataclass(frozen=True)
class Place:
    """A call's place in a run. Arguments are no part of it: two equal writes at two places both happen."""

    step: str
    item: int | str | None = None

    def __str__(self) -> str:
        return self.step if self.item is None else f"{self.step}[{self.item}]"

    @property
    def typed(self) -> str:
        """As a person names it on the command line."""
        return self.step if self.item is None else f"{self.step}:{self.item}"


def resume_command(run_id: UUID | str, waits: Sequence[tuple[str, Place]]) -> str:
    """The command that decides some waiting calls, each given by its reason and place."""
    flags = list(
        dict.fromkeys(
            f"--approve {shlex.quote(place.step)}"
            if reason == "approval"
            else f"--mark {shlex.quote(place.typed)}=<done or not-done>"
            for reason, place in waits
        )
    )
    return " ".join([f"skillweaver resume {run_id}", *flags[:_MOST_FLAGS], *["…"] * (len(flags) > _MOST_FLAGS)])
