"""What an agent loop or a hand-written flow has confirmed so far. Nothing in it comes from quarantine."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.freshness import Resources
from prefect_skillweaver.speculation.sightings import Sighting, words

KEPT_PER_ORIGIN = 48
USER = "user"


@dataclass(frozen=True)
class Said:
    """The user's text."""

    text: str
    sightings: Sequence[Sighting]


@dataclass(eq=False)
class Asked:
    """A call was confirmed."""

    skill: Skill
    arguments: Mapping[str, Any] | None
    """Their JSON form, without defaults. None if they have none."""
    time: float
    seconds: float = 0
    """How long such a call takes, once that is known."""


@dataclass(frozen=True)
class Answered:
    """A call ended. The sightings are those of its arguments and its result."""

    skill: Skill
    status: str
    sightings: Sequence[Sighting]


@dataclass(frozen=True)
class Moment:
    """The next calls were predicted."""

    time: float


@dataclass(frozen=True)
class Barrier:
    """A wait or an approval ended, or there was a write that the loop did not make itself."""

    resources: Resources = None


Event = Said | Asked | Answered | Moment | Barrier


def unobstructed(events: Iterable[Event]) -> Iterator[Asked]:
    """The calls that could have started before all of these events: no wait or overlapping write stands before them."""
    written: set[str] = set()
    for event in events:
        if isinstance(event, Asked) and event.skill.policy.may_start_early:
            reads = event.skill.policy.resources
            if event.arguments is not None and (not written or (reads and written.isdisjoint(reads))):
                yield event
        elif isinstance(event, Asked | Barrier):
            obstacle = event if isinstance(event, Barrier) else event.skill.policy
            if not obstacle.resources or (isinstance(event, Asked) and event.skill.policy.read_only):
                return
            written.update(obstacle.resources)


def spelt(value: Any) -> str:
    """One text for equal JSON values."""
    return json.dumps(value, sort_keys=True)


@dataclass
class Situation:
    """A transcript as the predictor needs it, brought up to date an event at a time. Its size is bounded."""

    moment: int = 0
    turn: int = 0
    """How many texts the user has given."""
    recent: deque[str] = field(default_factory=lambda: deque(["start"] * 2, maxlen=2))
    """The latest events that differ: `user`, or a skill and its status."""
    sightings: defaultdict[str, deque[tuple[int, Sighting]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=KEPT_PER_ORIGIN))
    )
    """By origin, oldest first, each with its moment."""
    spoken: dict[str, int] = field(default_factory=dict)
    """The last turn in which the user gave each word."""
    latest_words: list[str] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)
    given: dict[tuple[str, str], int] = field(default_factory=dict)
    """The last moment at which a parameter, by name, was given a value."""
    made: dict[tuple[str, str], int] = field(default_factory=dict)
    """The last turn in which each call was made since the last write."""
    writes: int = 0
    last_call: Asked | None = None

    def apply(self, event: Event) -> None:
        match event:
            case Said(text, sightings):
                self.turn += 1
                self.latest_words = words(text)
                self.spoken.update(dict.fromkeys(self.latest_words, self.turn))
                self._note(USER, sightings)
            case Asked(skill, arguments):
                self.calls[skill.id] += 1
                self.last_call = event
                if not skill.policy.read_only:
                    self.writes += 1
                    self.made.clear()
                self.made[skill.id, spelt(arguments)] = self.turn
                self.given.update({(name, spelt(value)): self.moment for name, value in (arguments or {}).items()})
            case Answered(skill, status, sightings):
                self._note(f"{skill.id} {status}", sightings)
            case Moment():
                self.moment += 1
            case Barrier():
                self.made.clear()

    def _note(self, name: str, sightings: Sequence[Sighting]) -> None:
        if name != self.recent[-1]:
            self.recent.append(name)
        counts: Counter[str] = Counter()
        for sighting in sightings:
            counts[sighting.origin] += 1
            if counts[sighting.origin] <= KEPT_PER_ORIGIN:  # of a long list, the head matters most
                self.sightings[sighting.origin].append((self.moment, sighting))
