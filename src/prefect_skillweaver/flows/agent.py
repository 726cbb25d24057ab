"""An agent step, or a SKILL.md skill, in a run: each call that the model makes is a call of the run like any other.

Before a turn's first write, the transcript goes into the journal. A later attempt goes on from there and asks the model
nothing again, so a write keeps its place, `turn.call`, and the journal can tell whether it was made.
"""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import UUID, uuid4

from prefect_skillweaver.errors import CallError, RunError, SkillFailedError
from prefect_skillweaver.flows.memory import Memory
from prefect_skillweaver.llm.agent import Agent, Observation, Transcript
from prefect_skillweaver.llm.ask import data_lines, output_of
from prefect_skillweaver.plan.arguments import validate
from prefect_skillweaver.plan.model import Step
from prefect_skillweaver.plan.references import ItemRef, StepRef, references
from prefect_skillweaver.skills.builtin import is_built_in
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.tasks.agent_skills import offered
from prefect_skillweaver.tasks.calls import Caller, Request
from prefect_skillweaver.tasks.keeping import NotKeptError, keep, restore
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.questions import Wait
from prefect_skillweaver.tasks.records import digest
from prefect_skillweaver.tasks.spec import Done, TaskSpec
from prefect_skillweaver.values import shorten


@dataclass
class HaltedError(Exception):
    """The agent has come to calls that wait for a person, or that a dry run does not make."""

    waits: Sequence[Wait] = ()
    withheld: Sequence[Request] = ()


class AgentRun:
    """One call of an agent, in one attempt."""

    def __init__(self, step: Step, request: Request, caller: Caller, memory: Memory, *, dry_run: bool) -> None:
        self.step, self.request, self.caller, self.memory, self.dry_run = step, request, caller, memory, dry_run
        self.library, self.journal = caller.library, caller.journal
        skill, arguments, item = request.skill, request.arguments, request.place.item
        self._allowed = arguments.get("skills") if is_built_in(skill) else skill.allowed_tools or None
        self._task = str(arguments.get("task") or arguments.get("request") or "Follow the instructions.")
        self._prefix = "" if item is None else f"{item}/"
        self._kept = 0
        self._upstream: Sequence[UUID] = ()

    async def run(self, spec: TaskSpec) -> Done:
        """Run as a task run, with one more for each inner call. Raises HaltedError."""
        halts: list[HaltedError] = []
        self._upstream = spec.upstream

        async def body() -> Done:
            try:
                async with asyncio.timeout(spec.timeout):
                    done: Done = await self.library.call(self.request.skill, {}, via=lambda _: self._converse())
                    return done
            except HaltedError as halt:
                halts.append(halt)
                return Done(None, "Waiting" if halt.waits else "DryRun", "The agent has come to a write.")
            except TimeoutError:
                raise SkillFailedError(f"The agent took over {spec.timeout:g} s. Raise the step's timeout.") from None

        done = await self.caller.tasks.run(self.request.skill, spec, body, arguments=dict, may_retry=lambda: True)
        if halts:
            raise halts[0]
        return done

    async def _converse(self) -> Done:
        skill, arguments, library = self.request.skill, self.request.arguments, self.library
        if fault := validate(skill, arguments):
            raise SkillFailedError(f"The arguments do not fit {skill.id}: {fault}. Correct the step's arguments.")
        transcript = await self._recall()
        if transcript and transcript.result:
            return Done(transcript.result, "Reused", "An earlier attempt finished this step.")
        about = self._task if is_built_in(skill) else f"{skill.description} {self._task}"
        allowed = transcript.skills if transcript else self._allowed
        skills = {one.id: one for one in await asyncio.to_thread(offered, library, skill, allowed, about)}
        agent = Agent(self.caller.model, self.step.id, skills, output_of(arguments), library.redact)
        if transcript is None:
            limit, data = library.config.llm.max_input, arguments.get("data", arguments.get("input"))
            lines = [f"Task: {shorten(self._task, limit)}", *data_lines(data, limit, self.step.id, library.redact)]
            transcript = agent.begin("\n".join(lines), skill.body.replace("$ARGUMENTS", self._task))
        self._dialogue = Dialogue(self.caller.ahead.scope, "agent" if is_built_in(skill) else skill.id, skills)
        try:
            self._dialogue.observe(transcript.messages[1]["content"])
            result = await agent.run(transcript, self._act)
        finally:
            self._dialogue.close()
        if not (skill.policy.read_only or self.dry_run):
            await self._keep(transcript)
        return Done(result)

    def _name(self, number: int) -> str:
        return f"{self.request.place} transcript {number} {self.request.digest}"

    async def _keep(self, transcript: Transcript) -> None:
        self._kept += 1
        record = await keep(transcript.model_dump(), dict, self.library.redact)
        await self.journal.keep_result(self._name(self._kept), record)

    async def _recall(self) -> Transcript | None:
        """The last transcript in the journal. To begin anew after a write could repeat that write."""
        while self.journal.result(self._name(self._kept + 1)):
            self._kept += 1
        cause = "its arguments have changed"
        if record := self.journal.result(self._name(self._kept)):
            try:
                return Transcript.model_validate(await restore(record))
            except NotKeptError as error:
                cause = f"its transcript is lost: {error}"
        own = [place for place in self.journal.places(self.step.id) if str(place.item).startswith(self._prefix)]
        if sent := [place.typed for place in own if place.item and self.journal.entry(place).state != "open"]:
            raise RunError(f"The agent cannot go on, as {cause}. It has sent {', '.join(sent)}. Start a new run.")
        return None

    async def _act(self, transcript: Transcript) -> list[Observation]:
        requests = [
            Request(
                Place(self.step.id, f"{self._prefix}{transcript.turn}.{number}"),
                self.library.get(call.skill),
                call.arguments,
            )
            for number, call in enumerate(transcript.pending, 1)
        ]
        seen = {
            request.place: Observation(error=f"The arguments do not fit: {fault}.", made=False)
            for request in requests
            if (fault := validate(request.skill, request.arguments))
        }
        valid = [request for request in requests if request.place not in seen]
        writes = await self._release([request for request in valid if not request.skill.policy.read_only], transcript)
        ids, failed = {request.place: uuid4() for request in valid}, False
        # Reads go side by side. A write keeps its place in the model's order.
        for reads, group in itertools.groupby(valid, lambda request: request.skill.policy.read_only):
            for batch in [list(group)] if reads else [[writes[request.place]] for request in group]:
                if failed and not reads:
                    seen[batch[0].place] = Observation(error="Not made, as a write before it failed.", made=False)
                    continue
                calls = (self._call(one, TaskSpec(ids[one.place], str(one.place), self._upstream)) for one in batch)
                seen |= zip((one.place for one in batch), await asyncio.gather(*calls), strict=True)
                failed = failed or (not reads and seen[batch[0].place].error is not None)
        self._upstream = [run for place, run in ids.items() if seen[place].made] or self._upstream
        return [seen[request.place] for request in requests]

    async def _release(self, writes: list[Request], transcript: Transcript) -> dict[Place, Request]:
        """A turn's writes, once the journal holds the turn and nothing about them waits for a person."""
        if not writes:
            return {}
        if self.dry_run:
            raise HaltedError(withheld=writes)
        writes = await self.memory.prepare(self.step, writes)
        await self._keep(transcript)
        waits = [wait for request in writes if (wait := self.memory.doubt(request))]
        covers = digest([[request.place.item, request.skill.id, request.digest] for request in writes])
        if self._needs_approval() and not self.journal.approved(self.step.id, covers):
            waits += [Wait(request, "approval", covers) for request in writes]
        if waits:
            raise HaltedError(waits)
        return {request.place: request for request in writes}

    def _needs_approval(self) -> bool:
        """Only a write that a person has named, in the plan or in SKILL.md, goes unasked."""
        from_data = any(isinstance(one, StepRef | ItemRef) for one in references(self.step.arguments.get("skills")))
        return self.step.approval or self._allowed is None or from_data

    async def _call(self, request: Request, spec: TaskSpec) -> Observation:
        if (done := await self.memory.finished_write(self.step, request)) is not None:
            return Observation((await self.caller.tasks.show(request.skill, spec, done)).value)
        try:
            done = await replace(self.caller, dialogue=self._dialogue).call(request, spec)
        except CallError as error:
            if not self.caller.may_send(request):
                # A model that heard of it would most likely send it again.
                raise HaltedError([Wait(request, "unknown_outcome")]) from error
            return Observation(error=shorten(str(error), 2000))
        policy = request.skill.policy
        # What a wait brings in words, such as a person's reply, is read for values as the task is.
        if policy.read_only and not policy.may_start_early and isinstance(done.value, str):
            self._dialogue.observe(done.value)
        return Observation(done.value)
