"""A run's results, and what the journal holds of them from earlier attempts."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from prefect_skillweaver.errors import ResolutionError, RunError
from prefect_skillweaver.plan.arguments import items_of, step_arguments
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import Bindings, ItemRef, StepRef, references
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.tasks.calls import Request
from prefect_skillweaver.tasks.journal import Journal
from prefect_skillweaver.tasks.keeping import NotKeptError, keep, restore
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.questions import Wait
from prefect_skillweaver.tasks.records import Record, digest
from prefect_skillweaver.tasks.spec import Done
from prefect_skillweaver.tasks.writes import arguments_digest
from prefect_skillweaver.values import to_json


class Memory:
    """Decides what an attempt reuses, what it must keep, and what only a person can release."""

    def __init__(
        self, plan: Plan, library: Library, journal: Journal, parameters: Mapping[str, Any], clock: datetime
    ) -> None:
        self.library, self.journal = library, journal
        self.steps = {step.id: step for step in plan.steps}
        self.results: dict[str, Any] = {}
        self.bindings = Bindings(parameters, self.results, clock, json_form=self._json_form)
        self._forms: dict[int, Any] = {}
        self._kept: dict[str, Record] = {}
        self._seen: set[str] = set()
        self._keeping = asyncio.Lock()
        self._read_from = {name for step in plan.steps for name in step.inputs}
        self._pinned = self._ancestors([step.id for step in plan.steps if self._stands(step)], set())

    def _json_form(self, result: Any) -> Any:
        if id(result) not in self._forms:
            self._forms[id(result)] = result, to_json(result)
        return self._forms[id(result)][1]

    def _stands(self, step: Step) -> bool:
        """Whether a step has had an effect, or been shown to a person, so that what fed it must not change."""
        journal = self.journal
        if any(journal.entry(place).state != "open" for place in journal.places(step.id)):
            return True
        return any(call["step"] == step.id for q in journal.questions.values() for call in q["calls"])

    def _ancestors(self, names: list[str], seen: set[str]) -> set[str]:
        """The steps whose results lead to these, other than those already seen."""
        found, stack = set(), list(names)
        while stack:
            for name in self.steps[stack.pop()].inputs:
                if name not in seen and name not in found:
                    found.add(name)
                    stack.append(name)
        return found

    def _hint(self, step: Step) -> Any:
        hint = self.library.get(step.skill).output_type
        return hint if step.for_each is None else list[hint]  # type: ignore[valid-type]

    async def recall(self, step: Step) -> bool:
        """Restore a read that fed a write of an earlier attempt. One that cannot be restored is read again."""
        if step.id not in self._pinned or (record := self.journal.result(step.id)) is None:
            return False
        try:
            self.results[step.id] = await restore(record, self._hint(step))
        except NotKeptError:
            return False
        self._kept[step.id] = record
        return True

    async def prepare(self, step: Step, requests: list[Request]) -> list[Request]:
        """Journal the reads that feed a step, and name its arguments. This comes before any claim or question."""
        async with self._keeping:
            new = self._ancestors([step.id], self._seen)
            for name in new - self._kept.keys():
                if self.library.get(self.steps[name].skill).policy.read_only:
                    record = await keep(self.results[name], self._hint(self.steps[name]), self.library.redact)
                    await self.journal.keep_result(name, record)
                    self._kept[name] = record
            self._seen |= new
        origin = [self._kept.get(name, {}).get("sha256") for name in step.inputs]
        return [replace(r, digest=f"{arguments_digest(r.arguments, origin)}/{len(requests)}") for r in requests]

    def waits(self, step: Step, requests: list[Request]) -> list[Wait]:
        """What keeps a step from starting. While any item waits, none is sent."""
        skill = self.library.get(step.skill)
        waits, open_requests = [], []
        places = {request.place for request in requests}
        others = [place for place in self.journal.places(step.id) if place not in places]
        vanished = [Request(place, skill, {}) for place in others if not _is_an_agents(place)]
        for request in requests + vanished:
            if wait := self.doubt(request):
                waits.append(wait)
            elif self.journal.entry(request.place).state != "done" and request.place in places:
                open_requests.append(request)
        covers = digest([request.digest for request in requests])
        if step.approval and not self.journal.approved(step.id, covers):
            # A call whose outcome is in doubt may be sent again, so the approval must show it too.
            doubtful = [wait.request for wait in waits if wait.request.place in places]
            waits += [Wait(request, "approval", covers) for request in doubtful + open_requests]
        return waits

    def doubt(self, request: Request) -> Wait | None:
        """What an earlier attempt left of a write that only a person can settle."""
        entry, policy = self.journal.entry(request.place), request.skill.policy
        if entry.state == "unknown" and not (policy.idempotent or policy.read_only):
            return Wait(request, "unknown_outcome")
        if entry.state != "open" and entry.arguments not in (None, request.digest):
            return Wait(request, "arguments_changed")
        return None

    async def finished_write(self, step: Step, request: Request) -> Done | None:
        """The outcome of a write that an earlier attempt finished."""
        if not request.digest or (entry := self.journal.entry(request.place)).state != "done":
            return None
        try:
            if entry.result is None:
                raise NotKeptError("a person marked it done without one")
            value = await restore(entry.result, request.skill.output_type)
        except NotKeptError as cause:
            if step.id in self._read_from and not _is_an_agents(request.place):
                raise RunError(
                    f"The write is finished, but a later step needs its result, and {cause}. "
                    f"Supply it with: skillweaver resume RUN --mark {request.place.typed}=done --result JSON"
                ) from cause
            value = None
        return Done(value, "Reused", "An earlier attempt finished this write.")

    def previews(self, step: Step, skill: Skill) -> list[Request]:
        """A dry run's view of a step after a write: what depends on a missing result stays a reference."""

        def known(value: Any, has_item: bool) -> bool:
            return all(
                ref.step in self.results if isinstance(ref, StepRef) else has_item or not isinstance(ref, ItemRef)
                for ref in references(value)
            )

        def preview(index: int | None, item: Any) -> Request:
            ready = {name: value for name, value in step.arguments.items() if known(value, index is not None)}
            bindings = replace(self.bindings, item=item)
            try:
                values = step_arguments(step.model_copy(update={"arguments": ready}), skill, bindings)
            except ResolutionError:
                values = {}
            return Request(Place(step.id, index), skill, step.arguments | values)

        if step.for_each is None or not known(step.for_each, has_item=False):
            return [preview(None, None)]
        return [preview(index, item) for index, item in enumerate(items_of(step.for_each, self.bindings))]


def _is_an_agents(place: Place) -> bool:
    """Whether an agent made the call, and so answers for it: its places are named, and a step's own are numbered."""
    return isinstance(place.item, str)
