"""What a labelled request says about each step: which words state it, and which options would be right."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.literals import readings
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import Reading
from prefect_skillweaver.skills.model import Skill

Case = dict[str, Any]


@dataclass
class GoldStep:
    skill: Skill | None
    """None where the library has no skill for the clause."""
    label: Case
    clause: Clause | None = None
    implied: bool = False
    wanted: dict[str, list[Any]] = field(init=False)
    """For each slot's key, the values that count as right, with None for leaving it out."""

    def __post_init__(self) -> None:
        self.wanted = {slot.key: self._wanted(slot) for slot in inputs(self.skill)} if self.skill else {}

    def _wanted(self, slot: Slot) -> list[Any]:
        accepted, given = self.label.get("acceptable"), self.label["arguments"]
        if slot.parent is None:
            values = (accepted.get(slot.name) or [""]) if accepted is not None else [given.get(slot.name)]
        elif slot.key in given:
            values = [given[slot.key]]
        else:
            holder = self._wanted_raw(slot.parent)
            inner = holder.get(slot.name) if isinstance(holder, dict) else None
            values = inner if accepted is not None and isinstance(inner, list) and inner else [inner]
        has_fields = self.skill is not None and any(other.parent is slot for other in inputs(self.skill))
        return [None if value == "" or (has_fields and not _is_reference(value)) else value for value in values]

    def _wanted_raw(self, slot: Slot) -> Any:
        accepted = self.label.get("acceptable")
        value = (accepted.get(slot.name) or [None])[0] if accepted else self.label["arguments"].get(slot.name)
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    @property
    def sources(self) -> set[int]:
        return {value["$step"] for value in self.label["arguments"].values() if _is_reference(value)}


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "$step" in value


def base(skill: Skill | None) -> str:
    """Different tools with one name are stored as `name__2`, and any of them counts."""
    return re.sub(r"__\d+$", "", skill.id) if skill else ""


def _likeness(first: Any, second: Any) -> float:
    """1 for equal values, and for two texts the share of words that they have in common."""
    if isinstance(first, list) and isinstance(second, list):
        return sum(map(_likeness, first, second)) / max(len(first), len(second), 1)
    if not (isinstance(first, str) and isinstance(second, str)):
        return float(first == second and isinstance(first, bool) == isinstance(second, bool))
    if first.lower() == second.lower():
        return 1.0
    ours, theirs = (re.findall(r"[^\s,]+", text.lower()) for text in (first, second))
    return 0.95 * 2 * len(set(ours) & set(theirs)) / (len(ours) + len(theirs) or 1)


def credit(option: Option, slot: Slot, step: GoldStep, steps: Sequence[GoldStep], earlier: Sequence[Call]) -> float:
    """How nearly an option is what the labels want, from 0 to 1."""
    best = 0.0
    for want in step.wanted.get(slot.key, [None]):
        if _is_reference(want):
            producer = earlier[option.step].skill if option.step is not None else option.supplier
            is_same = option.field is not None and option.field.path == want.get("$path")
            is_same = is_same and base(producer) == base(steps[want["$step"]].skill)
            best = max(best, is_same and (option.source == "each") == ("$each" in want))
        elif option.source == "nothing":
            best = max(best, want is None or want == slot.schema.get("default") or want == [])
        elif option.field is None and want is not None:
            best = max(best, _likeness(option.value, want))
        elif option.source in ("choice", "flag"):
            best = max(best, 0.9 * (option.value == slot.schema.get("default")))
    return float(best)


def mentions_of(reading: Reading, slot: Slot, want: Any) -> Iterator[range]:
    """Where a value stands in a request. A list gives each item, and the whole of it."""
    if isinstance(want, list):
        items = [next(mentions_of(reading, _item(slot), item), None) for item in want]
        found = sorted((item for item in items if item), key=lambda span: span.start)
        yield from found
        if found[1:] and found[-1].stop - found[0].start <= sum(len(span) + 2 for span in found):
            yield range(found[0].start, found[-1].stop)
    elif isinstance(want, str) and (spans := list(_spelt(reading, want))):
        yield from spans
    elif want is not None and not isinstance(want, bool) and not _is_reference(want):
        for at, word in enumerate(reading.words):
            sizes = (1, 2, 3) if slot.form == "zone" or word.kind == "path" else (1,) * (word.kind != "word" or at > 0)
            for span in (range(at, at + size) for size in sizes if word.is_content and at + size <= len(reading.words)):
                if want in readings(reading, span, slot).values():
                    yield span


def _item(slot: Slot) -> Slot:
    return Slot(slot.name, slot.description, slot.item_type, "any", {})


def _spelt(reading: Reading, text: str) -> Iterator[range]:
    for match in re.finditer(rf"(?<!\w){re.escape(text)}s?(?!\w)", reading.request, re.IGNORECASE) if text else ():
        inside = [at for at, word in enumerate(reading.words) if word.start < match.end() and word.end > match.start()]
        if inside and len(reading.text(range(inside[0], inside[-1] + 1))) <= len(text) + 2:
            yield range(inside[0], inside[-1] + 1)
