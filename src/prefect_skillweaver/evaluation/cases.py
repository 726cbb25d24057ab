"""Labelled requests: what a right answer to each one is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from prefect_skillweaver.evaluation.calls import ABSENT, Call, family, is_among


@dataclass(frozen=True)
class Label:
    """One step that a request calls for."""

    skills: tuple[str, ...] = ()
    """Any one of these is right. Empty if only the category is labelled."""
    arguments: Mapping[str, Any] | None = None
    """None if they are not judged."""
    acceptable: Mapping[str, list[Any]] = field(default_factory=dict)
    any_of: tuple[str, ...] = ()
    """The skills that count as finding this step, in the metrics of retrieval."""
    category: str | None = None

    def names(self, skill: str) -> bool:
        return skill in map(family, self.skills)

    def is_found_in(self, shortlist: Collection[str]) -> bool:
        return any(skill in shortlist for skill in self.any_of or self.skills)

    def wrong_arguments(self, call: Call) -> list[str]:
        """The names of the arguments that a call gets wrong, leaves out or adds."""
        if self.arguments is None:
            return []
        wanted = self.arguments

        def is_right(name: str) -> bool:
            got = call.arguments.get(name, ABSENT)
            return is_among(got, self.acceptable[name]) if name in self.acceptable else got == wanted.get(name, ABSENT)

        return [name for name in {**wanted, **self.acceptable, **call.arguments} if not is_right(name)]


@dataclass(frozen=True)
class Case:
    id: str
    query: str
    steps: tuple[Label, ...]
    """Empty if no skill serves the request."""
    candidates: tuple[str, ...] | None = None
    subset: str | None = None

    @property
    def has_skills(self) -> bool:
        """Whether a plan can be judged, as it cannot by categories alone."""
        return all(step.skills for step in self.steps)

    @property
    def has_categories(self) -> bool:
        return bool(self.steps) and all(step.category for step in self.steps)
