"""One confirmed call: its task run, its journal entry, and the early result that it may adopt."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from prefect_skillweaver.errors import NotSentError, OutcomeUnknownError, SkillFailedError
from prefect_skillweaver.llm.ask import ask
from prefect_skillweaver.llm.client import Model
from prefect_skillweaver.plan.arguments import validate
from prefect_skillweaver.skills.builtin import is_ask
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.dialogue import Dialogue
from prefect_skillweaver.speculation.lookahead import Lookahead
from prefect_skillweaver.tasks.journal import Journal, SupersededError
from prefect_skillweaver.tasks.keeping import keep
from prefect_skillweaver.tasks.places import Place
from prefect_skillweaver.tasks.records import Record
from prefect_skillweaver.tasks.remote import Cluster
from prefect_skillweaver.tasks.spec import Done, TaskSpec
from prefect_skillweaver.tasks.step import StepTasks
from prefect_skillweaver.tasks.writes import write_once


@dataclass(frozen=True)
class Request:
    """A call that is about to be made."""

    place: Place
    skill: Skill
    arguments: Mapping[str, Any]
    digest: str = ""
    """Names the arguments of a write, or of a call that needs approval."""


@dataclass
class Caller:
    """Makes the confirmed calls of one attempt at a run."""

    library: Library
    journal: Journal
    ahead: Lookahead
    cluster: Cluster | None = None
    tasks: StepTasks = field(default_factory=StepTasks)
    dialogue: Dialogue | None = None
    """Predicts in place of `ahead`, for the calls of an agent."""

    @cached_property
    def model(self) -> Model:
        return Model(self.library.config.llm)

    async def call(self, request: Request, spec: TaskSpec) -> Done:
        """Make a call as a task run. Raises a CallError."""
        skill, place = request.skill, request.place
        seconds = spec.timeout or (skill.task and skill.task.timeout_seconds)
        last: list[Exception] = []

        async def body() -> Done:
            try:
                return await self._confirm(request, seconds)
            except Exception as error:
                last[:] = [error]
                raise

        def may_retry() -> bool:
            return not (last and isinstance(last[0], SupersededError)) and self.may_send(request)

        try:
            done = await self.tasks.run(
                skill, spec, body, arguments=partial(self.library.coerce, skill, request.arguments), may_retry=may_retry
            )
        except TimeoutError as error:
            if self.may_send(request):
                raise SkillFailedError(f"{error} Raise the step's timeout, or look at the skill.") from error
            raise OutcomeUnknownError(f"{error} The write may have taken effect.") from error
        if done.state == "Cached" and not skill.policy.read_only:
            await self.journal.settle(place, done=True, result=await self._keep(skill, done.value))
        return done

    async def _keep(self, skill: Skill, value: Any) -> Record:
        return await keep(value, skill.output_type, self.library.redact)

    def may_send(self, request: Request) -> bool:
        policy = request.skill.policy
        return policy.read_only or policy.idempotent or self.journal.entry(request.place).state == "open"

    async def _confirm(self, request: Request, seconds: float | None) -> Done:
        skill, place = request.skill, request.place
        # A Python skill's arguments are checked against its own types as it is called.
        if skill.kind != "python" and (fault := validate(skill, request.arguments)):
            raise NotSentError(f"The arguments do not fit {skill.id}: {fault}. Correct the step's arguments.")
        call = partial(self._send, request, seconds)
        if not skill.policy.read_only:
            call = partial(write_once, self.journal, place, skill, request.digest, call, partial(self._keep, skill))
        confirm = self.dialogue.confirm if self.dialogue else partial(self.ahead.confirm, place.step)
        outcome = await confirm(skill, request.arguments, call)
        return (
            Done(outcome.value, "Committed", f"It started early, and saved {outcome.seconds_saved:.2f} s.")
            if outcome.committed
            else Done(outcome.value)
        )

    async def _send(
        self, request: Request, seconds: float | None, claim: Callable[[], Awaitable[None]] | None = None
    ) -> Any:
        via: Callable[[dict[str, Any]], Awaitable[Any]] | None = None
        # An MCP server is a process of its own already, and a copy on each worker would split its state.
        if self.cluster and request.skill.kind == "python":
            await self.cluster.connect()
            via = partial(self.cluster.call, request.skill)
        elif is_ask(request.skill):
            via = partial(ask, self.model, request.place.step, self.library.redact)

        async def on_send() -> None:
            if claim:
                await claim()
            # The clock starts only now: a wait for a slot, a server or an early call is not the skill's slowness.
            if seconds:
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)

        try:
            async with asyncio.timeout(None) as deadline:
                return await self.library.call(request.skill, request.arguments, via=via, on_send=on_send)
        except TimeoutError:
            raise TimeoutError(f"{request.skill.id} gave no answer within {seconds:g} s.") from None
