"""The ways of routing that can be measured, by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from prefect_skillweaver.api import Router
from prefect_skillweaver.errors import InputError, LLMError, RoutingError
from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.router.embedded import EmbeddedPlanner
from prefect_skillweaver.router.routing import Planner

NAMES = "embedded, llm, search, vanilla, sad-N (N rounds, 1 to 9), rerank, known-steps, direct and react"

Ask = Callable[[Case], Answer]


@dataclass(frozen=True)
class Method:
    name: str
    ask: Ask
    uses_model: bool = False


def method_for(name: str | None, router: Router) -> Method:
    """A method by its name. With none, it is the planner that `skillweaver plan` would use."""
    has_model = router.library.config.llm.is_set
    name = name or ("llm" if has_model else "embedded")
    if name == "embedded":
        return Method(name, _planning(EmbeddedPlanner(router.library, router.index)))
    if name == "search":
        return Method(name, lambda case: _search(router, case))
    if name not in ("llm", "direct", "react") and _paper_settings(name) is None:
        raise InputError(f"There is no method {name!r}. The methods are {NAMES}.")
    if not has_model:
        raise InputError(
            f"The method {name} needs a language model. Set base_url and model under [llm] in the config, "
            "or pass --set llm.base_url=URL --set llm.model=NAME."
        )
    return Method(name, _metered(_with_model(name, router)), uses_model=True)


def _planning(planner: Planner) -> Ask:
    return lambda case: Answer.of(planner.plan(case.query, candidates=case.candidates))


def _search(router: Router, case: Case) -> Answer:
    return Answer(ranking=tuple(hit.skill.id for hit in router.search(case.query, candidates=case.candidates)))


def _paper_settings(name: str) -> dict[str, Any] | None:
    if rounds := re.fullmatch(r"sad-([1-9])", name):
        # No overlap passes 1, so each row shows the round that it names.
        return {"sad_rounds": int(rounds[1]), "sad_threshold": 1.0, "rerank": False}
    vanilla = {"sad_rounds": 0, "rerank": False}
    return {"vanilla": vanilla, "known-steps": vanilla, "rerank": {"sad_rounds": 1, "rerank": True}}.get(name)


def _with_model(name: str, router: Router) -> Ask:
    from prefect_skillweaver.evaluation.baselines import Baselines
    from prefect_skillweaver.router.llm.planner import LLMPlanner

    if name == "llm":
        return _planning(LLMPlanner(router.library, router.index))
    if (settings := _paper_settings(name)) is None:
        baselines = Baselines(router.index, router.library.config.llm)
        return baselines.direct if name == "direct" else baselines.react
    planner = LLMPlanner(router.library, router.index, settings=router.library.config.llm.model_copy(update=settings))

    def select(case: Case) -> Answer:
        count = (len(case.steps) or None) if name == "known-steps" else None
        return Answer(subtasks=planner.select(case.query, candidates=case.candidates, step_count=count).subtasks)

    return select


def _metered(ask: Ask) -> Ask:
    from prefect_skillweaver.llm.usage import metering

    def metered(case: Case) -> Answer:
        with metering() as meter:
            answer = attempt(ask, case)
        return replace(answer, prompt_tokens=meter.total.prompt_tokens, completion_tokens=meter.total.completion_tokens)

    return metered


def attempt(ask: Ask, case: Case) -> Answer:
    """A request that cannot be routed costs only its own answer."""
    try:
        return ask(case)
    except (RoutingError, LLMError) as error:
        return Answer(error=str(error))
