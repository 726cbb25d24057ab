"""The values in a result or in a user's text that a later call might be given, each with where it stood."""

import re
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import islice
from typing import Any

from prefect_skillweaver.speculation.privacy import MASK
from prefect_skillweaver.values import NoJsonFormError, to_json

MAX_VALUES = 400
"""Only so many values of one result or text are looked at, the outermost first."""
MAX_LENGTH = 500
MAX_TEXT = 4000
MAX_FIELDS = 40
"""An object with more keys is a table, whose keys are data."""
TEXT = "text"

Path = tuple[str | int, ...]

_FIELD = re.compile(r"[A-Za-z_]{1,40}\d?")
_WORD = re.compile(r"[^\W_]+")
_TOKEN = re.compile(r"""https?://[^\s<>"')\]]*[^\s<>"')\].,;:!?]|[#$/]?\w(?:[\w@.:/+-]*\w)?""")
_PHRASES = {
    "quoted": re.compile(r"""(?<!\w)["“'`]([^"”'`\n]+)["”'`](?!\w)"""),
    "names": re.compile(r"\b([A-Z][a-z]+(?: [A-Z][a-z]+)+)\b"),
    "whole": re.compile(r"\A\s*(.*\S)\s*\Z"),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DAY = re.compile(
    rf"\b({_MONTH})\.? (\d\d?)(?:st|nd|rd|th)?\b|\b(\d\d?)(?:st|nd|rd|th)?(?: of)? ({_MONTH})\b",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, eq=False)
class Sighting:
    """One value. Its `origin` names the kind of place where it stood, and holds no data."""

    value: Any
    origin: str
    position: int = 0
    """In its list, or in its text."""
    record: Hashable = None
    """Stands for the object or the text that holds it."""
    neighbours: tuple[str, ...] = ()
    """The other texts of that object, or the words before and after it in a text."""


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def leaves(value: Any) -> Iterator[tuple[Path, Any]]:
    """The texts, numbers and short lists of those in a value's JSON form, each with its path."""
    queue: deque[tuple[Path, Any]] = deque([((), value)])
    for _ in range(MAX_VALUES):
        if not queue:
            return
        path, part = queue.popleft()
        if type(part) is dict:
            queue.extend(((*path, str(key)), item) for key, item in islice(part.items(), MAX_VALUES))
        elif type(part) is list:
            queue.extend(((*path, index), item) for index, item in enumerate(part[:MAX_VALUES]))
            if 0 < len(part) <= 20 and all(map(_is_plain, part)):
                yield path, list(part)
        elif _is_plain(part):
            yield path, part
        elif part is not None and type(part) not in (str, bool):
            try:
                queue.append((path, to_json(part)))
            except NoJsonFormError:
                continue


def _is_plain(value: Any) -> bool:
    # Sent in place of a password, the mask would be a failed login.
    return type(value) in (int, float) or (type(value) is str and 0 < len(value) <= MAX_LENGTH and value != MASK)


def in_data(label: str, data: Any) -> list[Sighting]:
    """What a result or a call's arguments hold. A list's elements share an origin, as do the entries of a table."""
    found = list(leaves(data))
    texts: dict[Path, list[str]] = {}
    sizes = Counter(path[:-1] for path, _ in found)
    for path, value in found:
        if isinstance(value, str) and path and isinstance(path[-1], str):
            texts.setdefault(path[:-1], []).append(value)
    sightings, this = [], object()
    for path, value in found:
        steps = [step if isinstance(step, str) and _FIELD.fullmatch(step) else "*" for step in path]
        neighbours = tuple(text for text in texts.get(path[:-1], [])[:12] if text != value)
        if path and isinstance(path[-1], str) and (steps[-1] == "*" or sizes[path[:-1]] > MAX_FIELDS):
            steps[-1], neighbours = "*", (path[-1],)
        origin = ".".join([label, *steps])
        position = next((step for step in reversed(path) if isinstance(step, int)), 0)
        sightings.append(Sighting(value, origin, position, (this, path[:-1]), neighbours))
        if isinstance(value, str) and (day_after := _day_after(value)):
            sightings.append(replace(sightings[-1], value=day_after, origin=f"{origin} +1 day"))
        if isinstance(value, str) and " " in value and len(path) <= 1:  # prose, as many MCP tools answer
            sightings += [one for one in in_text(value, origin) if re.search("[9/@]", one.origin.rpartition(" ")[2])]
    return sightings


def _day_after(text: str) -> str | None:
    with suppress(ValueError, OverflowError):
        return str(date.fromisoformat(text) + timedelta(1)) if len(text) == len("2000-01-01") and "-" in text else None
    return None


def in_text(text: str, label: str = TEXT) -> list[Sighting]:
    """The words of a text by their shape, its phrases, and the days that it names, as `MM-DD`."""
    text = text[:MAX_TEXT]
    tokens = list(islice(_TOKEN.finditer(text), MAX_VALUES))
    around, this = ["", "", *(token[0] for token in tokens), "", ""], object()

    def sighting(value: str, kind: str, start: int, end: int) -> Sighting:
        first, after = (bisect_left(tokens, offset, key=re.Match.start) for offset in (start, end))
        return Sighting(
            value, f"{label} {kind}", first, this, (*around[first : first + 2], *around[after + 2 : after + 4])
        )

    found = [sighting(token[0], shape(token[0]), *token.span()) for token in tokens]
    for kind, pattern in _PHRASES.items():
        found += [sighting(match[1], kind, *match.span(1)) for match in pattern.finditer(text)]
    for match in _DAY.finditer(text):
        month, day = _MONTHS.index((match[1] or match[4])[:3].lower()) + 1, int(match[2] or match[3])
        found.append(sighting(f"{month:02}-{day:02}", "day", *match.span()))
    return [one for one in found if _is_plain(one.value)]


def shape(word: str) -> str:
    """The kinds of character in a word, such as `#9A` for `#W1234`. Ids of one kind have one shape."""
    if "@" in word or "/" in word:
        return "@" if "@" in word else "/"
    kinds = {"9" if char.isdigit() else "A" if char.isupper() else "a" if char.isalpha() else char for char in word}
    return "".join(sorted(kinds))
