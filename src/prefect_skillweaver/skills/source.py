"""What every kind of source offers to the library."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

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

    def may_hold(self, skill_id: str) -> bool:
        return self.prefix is None or skill_id.startswith(f"{self.prefix}/")


class Given(Source):
    """Skills, or problems, that are known without loading."""

    def __init__(self, label: str, entries: Sequence[Skill | Problem]) -> None:
        super().__init__(label, None)
        self._entries = entries

    def load(self) -> Iterable[Skill | Problem]:
        return self._entries
