"""The front end for agent loops and hand-written flows, whose next calls are not known in advance."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation import freshness
from prefect_skillweaver.speculation.account import Fate, Finish, Outcome
from prefect_skillweaver.speculation.calls import Call, without_defaults
from prefect_skillweaver.speculation.history import key_of
from prefect_skillweaver.speculation.patterns import Patterns
from prefect_skillweaver.speculation.predictors import FIRST_REPEAT, Known, Prediction, by_rule
from prefect_skillweaver.speculation.privacy import takes_a_secret
from prefect_skillweaver.speculation.recipes import OMITTED, Recipe
from prefect_skillweaver.speculation.sequels import Sequels
from prefect_skillweaver.speculation.sightings import MAX_TEXT, TEXT, in_data, in_text
from prefect_skillweaver.speculation.transcript import (
    Answered,
    Asked,
    Barrier,
    Event,
    Moment,
    Said,
    Situation,
    spelt,
)
from prefect_skillweaver.values import NoJsonFormError

if TYPE_CHECKING:
    from prefect_skillweaver.speculation.speculator import Scope

MAX_EVENTS = 400
"""Only the beginning of a longer transcript is learned from."""

_PATTERN = "a pattern of earlier runs"

_loaded = lru_cache(maxsize=8)(Patterns.loads)
"""Loops that only predict can share one copy."""

logger = logging.getLogger(__name__)


class Dialogue:
    """Follows one loop's confirmed calls, and starts those that it expects next.

    `place` names what is learned: loops at one place share their patterns. Only `skills` may start early, if given.
    """

    def __init__(
        self,
        scope: "Scope",
        place: str = "agent",
        skills: Collection[str] | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self.scope, self._place, self._allowed = scope, place, skills
        self._launcher = scope.launcher
        self._loop = asyncio.get_running_loop()
        self._step = scope.join(self, place)
        self._since = freshness.moment()
        self._events: list[Event] = []
        self._situation = Situation()
        self._parameters = MappingProxyType(dict(parameters or {}))
        self._results: dict[str, Any] = {}
        self._waits = 0
        self._finish = Finish()
        self._next_moment: asyncio.Handle | None = None
        self._closed = not scope.enabled

    def observe(self, text: str) -> None:
        """Take in what the user said, before the model's turn."""
        if not self._closed:
            self._record(Said(text[:MAX_TEXT], in_text(text)))
            self._predict()

    async def confirm(self, skill: Skill, arguments: Mapping[str, Any], call: Callable[[], Awaitable[Any]]) -> Outcome:
        """The result of a call: that of a matching early call, or else of `call`."""
        if self._closed:
            return await self.scope.confirm(skill, arguments, call, step=self._step, since=freshness.moment())
        asked, lead = self._ask(skill, arguments), self._finish.lead
        is_wait = skill.policy.read_only and not skill.policy.may_start_early
        self._waits += is_wait
        status, value = "error", None
        try:
            outcome = await self.scope.confirm(skill, arguments, call, step=self._step, since=self._since)
            self._results[skill.id] = value = outcome.value
            status = "empty" if value is None or (isinstance(value, str | list | dict) and not value) else "ok"
            asked.seconds = outcome.seconds_saved
            for finish in (self._finish, self.scope.account.finish):
                finish.include(self._loop.time(), self._loop.time() + lead + outcome.seconds_saved)
            return outcome
        finally:
            asked.seconds += self._loop.time() - asked.time
            self._waits -= is_wait
            if is_wait:
                self.barrier()
            sightings = in_data(f"argument {skill.id}", asked.arguments) + in_data(f"result {skill.id}", value)
            self._record(Answered(skill, status, sightings))
            # Calls that end together make one moment.
            self._next_moment = self._next_moment or self._loop.call_soon(self._predict)

    def barrier(self) -> None:
        """An approval or a wait has ended. No call that started before it is taken after it."""
        self._since = freshness.moment()
        self._launcher.abandon(self._step, Fate.OVERTOOK)
        self._record(Barrier())

    def written(self, resources: freshness.Resources) -> None:
        """A write that does not pass through here has begun or ended. `freshness` knows of it already."""
        self._launcher.withdraw(self._step)
        self._launcher.drop_overwritten()
        self._record(Barrier(resources))

    def close(self) -> None:
        self._closed = True
        self._launcher.abandon(self._step, Fate.NOT_NEEDED)

    def learn(self) -> None:
        """Add the transcript to history. This takes milliseconds, so the scope does it off the loop, as it closes."""
        if not any(isinstance(event, Asked) and event.skill.policy.may_start_early for event in self._events):
            return
        history, config = self.scope.history, self.scope.library.config.speculation
        self._sequels.learn(self._events)

        def revised(stored: str | None) -> str:
            patterns = Patterns.loads(stored, history.oldest)
            patterns.learn(self._events, self._skill, self._may_keep, config.min_seconds)
            return patterns.dumps()

        history.revise(key_of("patterns", self._place), revised)

    @cached_property
    def _patterns(self) -> Patterns:
        history = self.scope.history
        return _loaded(next(iter(history.recall(key_of("patterns", self._place))), None), history.oldest // 60 * 60)

    @cached_property
    def _sequels(self) -> Sequels:
        return Sequels(self.scope.history, self._place, self.scope.library)

    @cached_property
    def _ruled(self) -> list[Skill]:
        return [skill for skill in self.scope.library.skills.values() if skill.predict and self._skill(skill.id)]

    def _skill(self, skill_id: str) -> Skill | None:
        if self._allowed is None or skill_id in self._allowed:
            with suppress(LibraryError):
                return self.scope.library.get(skill_id)
        return None

    def _record(self, event: Event) -> None:
        self._situation.apply(event)
        if len(self._events) < MAX_EVENTS and self.scope.enabled:
            self._events.append(event)

    def _ask(self, skill: Skill, arguments: Mapping[str, Any]) -> Asked:
        try:
            asked = Asked(skill, without_defaults(skill, arguments), self._loop.time())
        except NoJsonFormError:
            asked = Asked(skill, None, self._loop.time())
        self._record(asked)
        if not skill.policy.may_start_early:
            self._launcher.withdraw(self._step)
        elif asked.arguments is not None and not self._situation.turn:
            self._start(self._sequels.predict(skill, asked.arguments, self._skill), "it followed in earlier runs")
        return asked

    def _predict(self) -> None:
        self._next_moment = None
        if self._closed:
            return
        known = Known(self._parameters, MappingProxyType(self._results))
        least = self.scope.library.config.speculation.min_probability
        self._start(((skill, by_rule(skill, known), FIRST_REPEAT) for skill in self._ruled), "its predict rule")
        self._start(self._patterns.predict(self._situation, self._skill, least), _PATTERN)
        self._record(Moment(self._loop.time()))

    def _start(self, guesses: Iterator[tuple[Skill, Mapping[str, Any] | None, float]], reason: str) -> None:
        if self._waits or not self.scope.library.config.speculation.concurrency:
            return
        predictions = []
        try:
            for skill, arguments, probability in guesses:
                if arguments is None:
                    self._launcher.prepare(skill)
                    continue
                call = Call.of(skill, plain := without_defaults(skill, arguments))
                # To ask the same again, with nothing said or written since, is to poll.
                if self._situation.made.get((skill.id, spelt(plain))) != self._situation.turn:
                    timeout = skill.task and skill.task.timeout_seconds
                    predictions.append(Prediction(call, probability, reason, self._step, timeout, reason is _PATTERN))
        except Exception as error:  # a damaged history or an odd value costs speed only
            logger.debug("A prediction failed with %s.", type(error).__name__)
        self._launcher.suggest(self._step, predictions)
        self._launcher.advance()

    def _may_keep(self, skill: Skill, parameter: str, recipe: Recipe) -> bool:
        if takes_a_secret(parameter, skill.parameters.get(parameter, {})):
            # A guessed password would be a failed login, so only what a skill handed out is passed on.
            handed_out = not recipe.pieces and not recipe.origins[0].startswith(TEXT)
            return handed_out or recipe.pieces == (OMITTED,)
        return not recipe.pieces or self._sequels.may_store(skill, {parameter: "".join(recipe.pieces)})
