"""What every kind of source offers to the library."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.model import Problem, Skill


class Source(ABC):
    """A place that skills come from. Making one is cheap: the work is in `load`."""

    def __init__(self, label: str, prefix: str | None) -> None:
        self.label = label
        """How problems name it."""
        self.prefix = prefix
        """What its ids hold before the slash, or None if only loading can tell."""

    @abstractmethod
    def load(self) -> Iterable[Skill | Problem]:
        """Its skills, and a problem for each part left out. Raises LibraryError if nothing can be had."""

    def load_live(self) -> Iterable[Skill | Problem]:
        """The same, but never from what was saved of an earlier listing."""
        return self.load()

    def may_hold(self, skill_id: str) -> bool:
        return self.prefix is None or skill_id.startswith(f"{self.prefix}/")


class Given(Source):
    """A skill that was handed over ready-made."""

    def __init__(self, skill: Skill) -> None:
        super().__init__(skill.source, None)
        self._skill = skill

    def load(self) -> Iterable[Skill]:
        return [self._skill]


class Broken(Source):
    """A source that is known not to load, and why."""

    def __init__(self, label: str, prefix: str | None, reason: str) -> None:
        super().__init__(label, prefix)
        self._reason = reason

    def load(self) -> Iterable[Skill]:
        raise LibraryError(self._reason)
