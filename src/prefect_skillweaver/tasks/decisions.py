"""A person's decisions about a stopped run, checked against its journal before any is recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.tasks.journal import Journal
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.records import Record
from prefect_skillweaver.values import shorten


@dataclass(frozen=True)
class Mark:
    """A person's word on a write. `place` is `STEP`, `STEP:ITEM`, or `STEP:*` for all the step's items in doubt."""

    place: str
    done: bool
    result: Mapping[str, Any] | None = None
    """`{"json": value}`, for later steps that need what the write returned."""


@dataclass(frozen=True)
class Decisions:
    approvals: set[tuple[str, str]]
    """Each a step, and the digest of the arguments that were shown."""
    marks: Mapping[Place, Mark]
    tries: Mapping[Place, tuple[int, str]]
    """What the journal said of each marked write when the person spoke."""

    @classmethod
    def check(cls, journal: Journal, approve: Sequence[str], marks: Sequence[Mark]) -> "Decisions":
        asked = open_calls(journal)
        shown = [(call["step"], call["covers"]) for call in asked if call["reason"] == "approval"]
        pending = dict(shown)
        for step in approve:
            if step not in pending and not _was_approved(journal, step):
                raise InputError(f"{step} is not waiting for approval. Those that are: {', '.join(pending) or 'none'}.")
        doubtful = {Place(call["step"], call["item"]) for call in asked if call["reason"] != "approval"}
        doubtful |= {place for place in journal.places() if journal.entry(place).state == "unknown"}
        marked = {place: mark for mark in marks for place in _places(journal, mark, doubtful)}
        tries = {place: _standing(journal, place) for place in marked}
        return cls({pair for pair in shown if pair[0] in approve}, marked, tries)

    async def record(self, journal: Journal) -> None:
        for step, covers in self.approvals:
            await journal.approve(step, covers, by="resume")
        for place, mark in self.marks.items():
            result = dict(mark.result) if mark.result else journal.entry(place).result
            unchanged = _standing(journal, place) == self.tries[place]
            if not (unchanged and await journal.settle(place, done=mark.done, result=result, by_person=True)):
                raise InputError(f"The outcome of {place} has just been recorded elsewhere. Resume without marking it.")


def open_calls(journal: Journal) -> list[Record]:
    """The calls of the run's last question that nobody has decided."""
    questions = journal.questions

    def is_open(call: Record) -> bool:
        if call["reason"] == "approval":
            return not journal.approved(call["step"], call["covers"])
        entry = journal.entry(Place(call["step"], call["item"]))
        return entry.tries == call["tries"] and (entry.state == "unknown" or call["reason"] == "arguments_changed")

    return [call for call in questions[max(questions)]["calls"] if is_open(call)] if questions else []


def _was_approved(journal: Journal, step: str) -> bool:
    return any(call["step"] == step and call["covers"] for q in journal.questions.values() for call in q["calls"])


def _standing(journal: Journal, place: Place) -> tuple[int, str]:
    entry = journal.entry(place)
    return entry.tries, entry.state


def _places(journal: Journal, mark: Mark, doubtful: set[Place]) -> list[Place]:
    # A finished write may be given its result, but nobody's word makes it run again.
    finished = {place for place in journal.places() if journal.entry(place).state == "done"} if mark.done else set()
    if places := [place for place in doubtful | finished if place.typed == mark.place]:
        return places
    if places := [place for place in doubtful if f"{place.step}:*" == mark.place]:
        return places
    known = shorten(", ".join(sorted(place.typed for place in doubtful))) or "none"
    raise InputError(f"The outcome of {mark.place} is not in doubt. The writes that are: {known}.")
