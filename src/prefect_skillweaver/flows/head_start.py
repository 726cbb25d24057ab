"""Speculative planning: the reads of a plan's drafts start while the model is still writing it."""

import contextvars
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, Self

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.loop import run_sync
from prefect_skillweaver.llm.usage import Meter, metering
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.llm import drafts
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.speculation.lookahead import Lookahead
from prefect_skillweaver.speculation.speculator import Scope


class HeadStart:
    """What a run takes over from its planning: the scope of the calls that have started, and the tokens used.

    `given` are the person's own values for parameters. Unless its writes are `confirmed`, a draft with a write would
    wait for a yes, and so starts nothing.
    """

    def __init__(self, library: Library, principal: str | None, given: Mapping[str, Any], *, confirmed: bool) -> None:
        self.meter = Meter()
        self.scope: Scope | None = None
        self._library, self._principal, self._given, self._confirmed = library, principal, given, confirmed

    @contextmanager
    def planning(self, *, speculate: bool) -> Iterator[None]:
        """Around the planning of the run's request."""
        with metering(self.meter), drafts.listening(self._draft if speculate else None):
            yield

    def _draft(self, plan: Plan) -> None:
        if self._confirmed or all(self._library.get(step.skill).policy.read_only for step in plan.steps):
            with suppress(InputError):  # A value is missing or bad, which the real plan will say.
                given = {name: value for name, value in self._given.items() if name in plan.parameters}
                run_sync(self._start(plan, parameter_values(plan, given)))

    def drop(self) -> None:
        """Discard all that has started: no early call may overtake a person's yes."""
        scope, self.scope = self.scope, None
        if scope:
            run_sync(scope.close())

    def take(self) -> Scope | None:
        """The scope, which the run then closes. It belongs to the loop of sync flows."""
        scope, self.scope = self.scope, None
        if scope:
            # From here on an early call is inside the flow run, where a skill may ask for the run's logger.
            scope.launcher.context = contextvars.copy_context()
        return scope

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.drop()

    async def _start(self, plan: Plan, values: Mapping[str, Any]) -> None:
        self.scope = self.scope or Scope(self._library, self._principal, enabled=True)
        Lookahead(self.scope, plan, values, datetime.now().astimezone(), draft=True).start()
