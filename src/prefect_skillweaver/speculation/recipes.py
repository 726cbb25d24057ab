"""Where an argument comes from: found from a value that was given, and followed to find the next."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from typing import Any

from prefect_skillweaver.speculation.sightings import Sighting
from prefect_skillweaver.speculation.transcript import Situation, spelt

MAX_SLOTS = 3
MAX_FILLINGS = 48
OMITTED = "omitted"
"""In place of a value's JSON text: the parameter is left out."""

Seen = tuple[int, Sighting]


@dataclass(frozen=True)
class Recipe:
    """A value as it stood at an origin, a format string over some origins, or a constant."""

    origins: tuple[str, ...] = ()
    pieces: tuple[str, ...] = ()
    """The text around the origins. With no origin, the constant as JSON."""

    @cached_property
    def name(self) -> str:
        return repr((self.origins, self.pieces))

    def values(self, situation: Situation) -> Iterator[tuple[Any, Seen | None]]:
        """What it gives now, each with the sighting behind it, newest first."""
        if not self.origins:
            yield (None if self.pieces[0] == OMITTED else json.loads(self.pieces[0])), None
            return
        choices = [list(reversed(situation.sightings.get(origin, ()))) for origin in self.origins]
        if not self.pieces:
            yield from ((seen[1].value, seen) for seen in choices[0])
            return
        # Fields of one record belong together, so those fillings come first.
        fillings = sorted(islice(product(*choices), MAX_FILLINGS**2), key=lambda row: len({s.record for _, s in row}))
        for filling in fillings[:MAX_FILLINGS]:
            slots = [str(sighting.value) for _, sighting in filling]
            yield "".join(piece + slot for piece, slot in zip(self.pieces, [*slots, ""], strict=True)), filling[0]


def explain(value: Any, situation: Situation) -> list[Recipe]:
    """The simplest recipes that give a value from what has been seen. Failing all, it is a constant."""
    sightings = [sighting for seen in situation.sightings.values() for _, sighting in seen]
    # A number that the user typed is text until the skill's schema is applied.
    forms = (value, str(value)) if type(value) in (int, float) else (value,)
    origins = dict.fromkeys(sighting.origin for sighting in sightings if sighting.value in forms)
    if origins:
        return [Recipe((origin,)) for origin in origins]
    if isinstance(value, str) and (recipe := _format_string(value, sightings)):
        return [recipe]
    return [Recipe(pieces=(spelt(value),))]


def _format_string(text: str, sightings: list[Sighting]) -> Recipe | None:
    parts = {str(one.value): one.origin for one in sightings if not isinstance(one.value, list)}
    slots: list[tuple[int, int, str]] = []
    for part in sorted((part for part in parts if len(part) > 2 and part in text), key=len, reverse=True):
        start = text.index(part)
        end = start + len(part)
        whole = not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()) or len(part) > 5
        if whole and all(end <= before or after <= start for before, after, _ in slots):
            slots.append((start, end, parts[part]))
    if not 0 < len(slots) <= MAX_SLOTS:
        return None
    slots.sort()
    edges = [0, *(edge for start, end, _ in slots for edge in (start, end)), len(text)]
    pieces = tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return Recipe(tuple(origin for _, _, origin in slots), pieces)
