"""The write journal: what each attempt at a run claimed, finished, asked and was told.

Every record is created once and never changed.

    header                    the format's version and the run's clock; it is also the first attempt
    plan                      the plan that the run follows, and its parameters
    attempt-N                 taken by whoever goes on with the run
    claim-CALL-N              made before the Nth try at a write is sent
    outcome-CALL-N            made after it, or by a person
    result-NAME-ATTEMPT       a value that a write depends on
    approval-DIGEST           a person's yes to one step with one set of arguments
    question-ATTEMPT          what an attempt ended up waiting for
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from prefect_skillweaver.errors import InputError, RunError
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.records import Record, Records, digest

VERSION = 1


class SupersededError(RunError):
    """Another worker has taken over the run."""


@dataclass(frozen=True)
class Entry:
    """What is known of the write at one place."""

    state: Literal["open", "done", "unknown"]
    tries: int = 0
    arguments: str | None = None
    """The digest of the arguments that it was sent with; none if a person has vouched for it."""
    result: Record | None = None
    claimed: bool = False


class Journal:
    """One attempt's view of a run's records."""

    def __init__(self, records: Records, known: dict[str, Record]) -> None:
        self.records = records
        self.attempt = 0
        self._learn(known)

    @classmethod
    async def read(cls, records: Records) -> Self:
        """The journal as it stands, without taking part in the run."""
        return cls(records, await records.read_all())

    @classmethod
    async def begin(cls, records: Records, header: Record, *, first_run: bool) -> Self:
        """Start a run's journal, or take its next attempt."""
        header = header | {"version": VERSION}
        journal = cls(records, {}) if first_run else await cls.read(records)
        if "header" not in journal.known:
            # A missing record never means "not done": a run that has started before may have written.
            if await journal._create("header", header | {"incomplete": not first_run}):
                journal.attempt = journal.last_attempt
                return journal
            journal = await cls.read(records)
        await journal.take_over()
        return journal

    def _learn(self, known: dict[str, Record]) -> None:
        if known.get("header", {}).get("version", VERSION) > VERSION:
            raise InputError("A later release wrote this run's journal. Upgrade prefect-skillweaver to resume it.")
        self.known: dict[str, Record] = {}
        self._tries: dict[str, dict[Place, int]] = {}
        for key, record in known.items():
            self._note(key, record)

    def _note(self, key: str, record: Record) -> None:
        self.known[key] = record
        if key.startswith(("claim-", "outcome-")):
            place, tries = Place(record["step"], record["item"]), self._tries.setdefault(record["step"], {})
            tries[place] = max(tries.get(place, 0), int(key.rpartition("-")[2]))

    async def _create(self, key: str, record: Record) -> bool:
        if won := await self.records.create(key, record):
            self._note(key, record)
        return won

    @property
    def header(self) -> Record:
        return self.known.get("header", {})

    @property
    def clock(self) -> datetime:
        return datetime.fromisoformat(self.header["clock"])

    @property
    def last_attempt(self) -> int:
        return max((int(key.removeprefix("attempt-")) for key in self.known if key.startswith("attempt-")), default=1)

    @property
    def taken_in(self) -> str | None:
        """The id of the state in which `resume` last found the run."""
        return self.known.get(f"attempt-{self.last_attempt}", {}).get("state")

    async def taken_after(self, attempt: int) -> bool:
        return await self.records.read(f"attempt-{attempt + 1}") is not None

    async def take_over(self, state: UUID | None = None) -> None:
        """Claim the next attempt, then read what the earlier ones did. They start no write after this."""
        attempt = self.last_attempt + 1
        if not await self._create(f"attempt-{attempt}", {"state": str(state) if state else None}):
            raise SupersededError("Another worker has just taken over this run. Let it finish.")
        self.attempt = attempt
        await self.refresh()

    async def refresh(self) -> None:
        self._learn(await self.records.read_all())

    @property
    def plan(self) -> str | None:
        """The plan file's text."""
        return self.known.get("plan", {}).get("plan")

    @property
    def parameters(self) -> Record:
        return dict(self.known["plan"]["parameters"])

    async def keep_plan(self, plan: str, parameters: Record) -> None:
        if not await self._create("plan", {"plan": plan, "parameters": parameters}):
            raise SupersededError("Another worker has planned this run. Let it finish.")

    def places(self, step: str | None = None) -> list[Place]:
        """The places that have a record: of one step, or of all."""
        return [place for name in (self._tries if step is None else [step]) for place in self._tries.get(name, ())]

    def item_count(self, step: str) -> int:
        """How many calls the step had when its writes were claimed."""
        items = [place for place in self.places(step) if isinstance(place.item, int)]
        digests = (self.entry(place).arguments for place in items)
        return max((int(text.rpartition("/")[2]) for text in digests if text), default=len(items))

    def entry(self, place: Place) -> Entry:
        tries = self._tries.get(place.step, {}).get(place, 0)
        claim, outcome = (self.known.get(_key(kind, place, tries)) for kind in ("claim", "outcome"))
        if outcome is None:
            unknown = claim is not None or self.header.get("incomplete")
            return Entry("unknown" if unknown else "open", tries, (claim or {}).get("arguments"), claimed=bool(claim))
        return Entry("done" if outcome["done"] else "open", tries, outcome.get("arguments"), outcome.get("result"))

    async def claim(self, place: Place, arguments: str) -> bool:
        """Take the right to send a write. False means that someone else has it, and `entry` says so."""
        if await self.taken_after(self.attempt):
            raise SupersededError("Another worker has taken over this run, so this one sends no more writes.")
        key = _key("claim", place, self.entry(place).tries + 1)
        record = {"step": place.step, "item": place.item, "attempt": self.attempt, "arguments": arguments}
        won = await self._create(key, record)
        self._note(key, record)
        return won

    async def settle(self, place: Place, *, done: bool, result: Record | None = None, by_person: bool = False) -> bool:
        """Record how the last try ended. A person's word on a settled write is recorded as a further try."""
        entry = self.entry(place)
        record = {"step": place.step, "item": place.item, "done": done, "result": result}
        key = _key("outcome", place, entry.tries if entry.claimed else entry.tries + 1)
        return await self._create(key, record | {"arguments": None if by_person else entry.arguments})

    def result(self, name: str) -> Record | None:
        """The value last kept under a name."""
        keys = (f"result-{digest(name)}-{attempt}" for attempt in range(self.attempt or self.last_attempt, 0, -1))
        return next((self.known[key] for key in keys if key in self.known), None)

    async def keep_result(self, name: str, result: Record) -> None:
        await self._create(f"result-{digest(name)}-{self.attempt}", result)

    @property
    def values(self) -> list[Record]:
        """Every value that was kept."""
        kept = (record if key.startswith("result-") else record.get("result") for key, record in self.known.items())
        return [record for record in (*kept, self.known.get("plan", {}).get("parameters")) if record]

    def approved(self, step: str, arguments: str) -> bool:
        return f"approval-{digest(step, arguments)}" in self.known

    async def approve(self, step: str, arguments: str, by: str) -> None:
        await self._create(f"approval-{digest(step, arguments)}", {"step": step, "by": by})

    @property
    def questions(self) -> dict[int, Record]:
        """By the attempt that asked."""
        asked = (key for key in self.known if key.startswith("question-"))
        return {int(key.removeprefix("question-")): self.known[key] for key in asked}

    @property
    def question(self) -> Record:
        """What the last attempt ended by asking; empty if it asked nothing."""
        return self.known.get(f"question-{self.last_attempt}", {})

    async def ask(self, question: Record) -> None:
        await self._create(f"question-{self.attempt}", question)


def _key(kind: str, place: Place, tries: int) -> str:
    return f"{kind}-{digest(place.step, place.item)}-{tries}"
