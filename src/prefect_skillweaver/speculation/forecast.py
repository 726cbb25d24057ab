"""The calls that a plan's step will probably make, from real results, results in quarantine and earlier runs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from prefect_skillweaver.plan.model import Step
from prefect_skillweaver.plan.references import Bindings
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.calls import Call, digest, identical
from prefect_skillweaver.speculation.outline import Field, Outline
from prefect_skillweaver.speculation.predictors import FIRST_REPEAT, Guess, Known, Place, by_rule
from prefect_skillweaver.speculation.privacy import MASK, names_a_secret
from prefect_skillweaver.speculation.speculator import Scope
from prefect_skillweaver.values import to_json

UNKNOWN_BRANCH = 0.5


@dataclass(frozen=True)
class Forecast:
    """What one step is expected to do."""

    chance_to_run: float
    calls: tuple[Call, ...] | None = None
    """None when some argument is not predicted."""
    chance_of_arguments: float = 0
    reason: str = ""

    @property
    def probability(self) -> float:
        return self.chance_to_run * self.chance_of_arguments

    @cached_property
    def key(self) -> str:
        """Names the calls together in history."""
        return digest(*(call.key for call in self.calls or ()))


Ahead = Mapping[str, Forecast | None]
"""The forecasts of the unfinished steps that a step waits for."""


class Forecaster:
    """Forecasts the steps of one run.

    It applies users' paths and types to values that may be wrong in any way. Whatever that raises means only that
    there is no prediction: the runtime meets a real fault itself, and reports it.
    """

    def __init__(self, scope: Scope, plan_name: str, early: Sequence[tuple[Step, Skill]], run: Bindings) -> None:
        self._scope = scope
        self._run = run
        self._outlines = {step.id: Outline(step, skill) for step, skill in early}
        self._places = {step.id: Place(plan_name, step.id, skill.id) for step, skill in early}
        self._lists = {step.id for step, _ in early if step.for_each is not None}
        self._needed: defaultdict[str, set[Field]] = defaultdict(set)
        self._secret: set[Field] = set()
        for outline in self._outlines.values():
            self._secret |= outline.secret
            for field in filter(None, (*outline.fields, outline.condition)):
                self._needed[field.step].add(field)
        self._results: dict[str, Any] = {}
        self._by_skill: dict[str, Any] = {}
        self._real: dict[Field, Guess | None] = {}
        self._early: dict[tuple[Field, str], Guess | None] = {}
        self._calls: dict[str, tuple[list[Any], tuple[Call, ...] | None]] = {}

    def observe(self, step: Step, skill: Skill, value: Any, forecast: Forecast | None) -> None:
        """Take in a step's real result. With the forecast of the calls that gave it, learn from it too."""
        self._by_skill[skill.id] = self._results[step.id] = value
        if forecast is None or forecast.calls is None:
            return
        for field in self._needed.get(step.id, ()):
            from_a_login = field.path is None and names_a_secret([skill.name])
            if not field.truth_only and (field in self._secret or from_a_login):
                continue
            if real := self._guess(field, {}):
                place = self._places[step.id]
                self._scope.earlier_runs.learn(
                    place, forecast.key, field.name, real.value, self._inputs(place, forecast)
                )

    def forecast(self, step: Step, skill: Skill, ahead: Ahead, draft: bool) -> Forecast:
        outline = self._outlines[step.id]
        # Upstream steps often rest on the same guess, so their chances are not multiplied.
        reached = min((forecast.chance_to_run if forecast else 0 for forecast in ahead.values()), default=1)
        chance_to_run = reached * self._chance_of_condition(outline, ahead)
        if not (ahead or draft or step.id in self._needed):
            return Forecast(chance_to_run)  # too late to start early, and nothing is predicted from it
        guesses = [self._guess(field, ahead) for field in outline.fields]
        known = [guess for guess in guesses if guess]
        if len(known) < len(guesses):
            return self._by_rule(skill, chance_to_run) if ahead and skill.predict else Forecast(chance_to_run)
        by_step: dict[str, float] = {}
        for field, guess in zip(outline.fields, known, strict=True):
            if field.step in ahead:
                by_step[field.step] = min(guess.probability, by_step.get(field.step, 1))
        inherited = min((upstream.chance_of_arguments for name in by_step if (upstream := ahead[name])), default=1)
        reason = f"predicted the result of {', '.join(by_step)}" if by_step else "its arguments were already known"
        calls = self._resolve(step, [guess.value for guess in known])
        return Forecast(chance_to_run, calls, inherited * math.prod(by_step.values()), reason)

    def _by_rule(self, skill: Skill, chance_to_run: float) -> Forecast:
        known = Known(MappingProxyType(dict(self._run.parameters)), MappingProxyType(self._by_skill))
        with suppress(Exception):
            if (arguments := by_rule(skill, known)) is not None:
                return Forecast(chance_to_run, (Call.of(skill, to_json(arguments)),), FIRST_REPEAT, "its predict rule")
        return Forecast(chance_to_run)

    def _resolve(self, step: Step, values: list[Any]) -> tuple[Call, ...] | None:
        if step.id not in self._calls or not identical(self._calls[step.id][0], values):
            outline, calls = self._outlines[step.id], None
            with suppress(Exception):
                calls = tuple(outline.calls(dict(zip(outline.fields, values, strict=True)), self._run))
            self._calls[step.id] = (values, calls)
        return self._calls[step.id][1]

    def _chance_of_condition(self, outline: Outline, ahead: Ahead) -> float:
        if outline.condition is None:
            with suppress(Exception):
                return 0 if outline.ruled_out(self._run) else 1
            return 0
        guess = self._guess(outline.condition, ahead)
        if guess is None:
            return UNKNOWN_BRANCH if outline.condition.step in ahead else 0
        sure = max(guess.probability, UNKNOWN_BRANCH)
        return sure if guess.value else 1 - sure

    def _guess(self, field: Field, ahead: Ahead) -> Guess | None:
        """A field's value, from the best source there is."""
        if field.step in self._results:
            if field not in self._real:
                self._real[field] = _read(field, self._results[field.step])
            return self._real[field]
        forecast = ahead[field.step]
        if forecast is None or forecast.calls is None:
            return None
        if (field, forecast.key) not in self._early and (values := self._landed(field.step, forecast.calls)):
            self._early[field, forecast.key] = _read(field, values if field.step in self._lists else values[0])
        if (field, forecast.key) in self._early:
            return self._early[field, forecast.key]
        place = self._places[field.step]
        guess = self._scope.earlier_runs.guess(place, forecast.key, field.name, self._inputs(place, forecast))
        return guess if guess and guess.probability > 0 else None

    def _inputs(self, place: Place, forecast: Forecast) -> Any:
        """What a step may pick its result from: its arguments, and the real results that they came from."""
        sources = {field.step: self._results.get(field.step) for field in self._outlines[place.step].fields}
        return [[dict(call.arguments) for call in (forecast.calls or ())[:1]], sources]

    def _landed(self, step_id: str, calls: Sequence[Call]) -> list[Any]:
        """The results in quarantine of a step's calls, if every one has its result."""
        held = self._scope.launcher.quarantine.open_to(step_id, since=0)
        landed = {launch.prediction.call.key: launch.value for launch in held if launch.seconds is not None}
        return [landed[call.key] for call in calls] if all(call.key in landed for call in calls) else []


def _read(field: Field, result: Any) -> Guess | None:
    with suppress(Exception):
        value = field.read(result)
        # Sent in place of a password, the mask would be a failed login.
        return None if MASK in repr(value) else Guess(value)
    return None
