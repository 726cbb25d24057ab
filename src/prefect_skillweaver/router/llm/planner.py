"""The LLM planner: decompose with hints, retrieve, rerank, compose, bind, check and repair."""

import json
import re
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.llm.client import Model, wait
from prefect_skillweaver.llm.prompts import assistant, parameters_of, user
from prefect_skillweaver.llm.usage import Usage, metering
from prefect_skillweaver.plan.fit import Fit, edge_fit
from prefect_skillweaver.router.compose import choose
from prefect_skillweaver.router.embedded import MAX_REQUEST, EmbeddedPlanner
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.llm import answer, doubts, drafts, offer
from prefect_skillweaver.router.llm.bind import Binding, bind
from prefect_skillweaver.router.llm.grounding import Grounds
from prefect_skillweaver.router.llm.offer import Part
from prefect_skillweaver.router.llm.select import TOP, Ranking, Round, Selector
from prefect_skillweaver.router.routing import Routing, Status, Subtask
from prefect_skillweaver.skills.builtin import ASK
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

SHORTLIST = 3
_NEAR = 0.1
"""The search score under which a skill shares no word with a sub-task, and next to no meaning."""
_MODEL_WORK = re.compile(r"\b(summari[sz]e|summary|extract|classify|categori[sz]e|choose|pick|decide)\b", re.IGNORECASE)


@dataclass(frozen=True)
class LLMRouting(Routing):
    """A routing, with what it took."""

    usage: Usage = field(default_factory=Usage)
    rounds: tuple[Round, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"usage": vars(self.usage)}


class LLMPlanner:
    """Plans with the model of `[llm]`, or of other `settings`. Several threads may use it at once."""

    def __init__(self, library: Library, index: SkillIndex, settings: LLMConfig | None = None) -> None:
        self._library, self._index = library, index
        self._model = Model(settings or library.config.llm)
        self._embedded = EmbeddedPlanner(library, index)
        self._drafting = threading.Lock()
        self._last: tuple[str, tuple[Round, ...]] = ("", ())

    def select(
        self, request: str, *, candidates: Collection[str] | None = None, step_count: int | None = None
    ) -> LLMRouting:
        """Stop before binding: the sub-tasks and their skills, with no plan. `step_count` is told to the model."""
        if refusal := _refusal(request, candidates):
            return refusal
        selector = Selector(self._model, self._index, request, candidates)
        with metering() as meter:
            rounds = selector.decompose(step_count)
            rankings = self._compose(selector.rank(rounds[-1].subtasks))
        subtasks = tuple(Subtask(one.text, tuple(skill.id for skill in one.skills)) for one in rankings)
        return LLMRouting(request, "unsure", subtasks, None, usage=meter.total, rounds=rounds)

    def plan(
        self,
        request: str,
        *,
        candidates: Collection[str] | None = None,
        pins: Mapping[int, str] | None = None,
        step_count: int | None = None,
    ) -> Routing:
        if refusal := _refusal(request, candidates):
            return refusal
        pins, listener = pins or {}, drafts.listener.get()
        selector, grounds = Selector(self._model, self._index, request, candidates), Grounds(request)
        with ThreadPoolExecutor(1) as beside, metering() as meter:
            draft = beside.submit(self._draft, request, candidates, None if pins else listener)
            if self._model.settings.cascade and not pins and draft.result().status == "ready":
                return draft.result()
            # A pin counts in the sub-tasks that the person was shown, and the model might split them anew.
            last_request, rounds = self._last
            rounds = rounds if pins and request == last_request else selector.decompose(step_count)
            self._last = request, rounds
            rankings = self._rank(selector, rounds[-1].subtasks, pins)
            parts = [self._part(selector, request, one, at, at in pins) for at, one in enumerate(rankings)]
            if drafted := draft.result().plan:
                grounds.trust(drafted)

            def on_text(text: str) -> None:
                if listener:  # This is the connections' loop, which must not wait for the checker.
                    beside.submit(self._draft_streamed, grounds, parts, listener, text)

            binding = self._bind(grounds, parts, on_text)
        return replace(self._routing(grounds, parts, rankings, binding), usage=meter.total, rounds=rounds)

    def _draft(self, request: str, candidates: Collection[str] | None, listener: drafts.Listener | None) -> Routing:
        with self._drafting:
            draft = self._embedded.plan(request, candidates=candidates)
        if listener and draft.plan and draft.status == "ready":
            listener(draft.plan)
        return draft

    def _draft_streamed(self, grounds: Grounds, parts: Sequence[Part], listener: drafts.Listener, text: str) -> None:
        begun = bind(grounds, parts, answer.so_far(text, parts), self._library)
        if begun.plan and all(begun.steps) and not begun.findings():
            listener(begun.plan)

    def _rank(self, selector: Selector, subtasks: Sequence[str], pins: Mapping[int, str]) -> list[Ranking]:
        if stray := sorted(pins.keys() - set(range(len(subtasks)))):
            raise RoutingError(f"There is no sub-task {stray[0]} to pin. Use 0 to {len(subtasks) - 1}.")
        rankings = selector.rank(subtasks, settled=pins)
        for at, name in pins.items():
            rankings[at] = Ranking(subtasks[at], {self._library.get(name): 1})
        return self._compose(rankings)

    def _compose(self, rankings: Sequence[Ranking]) -> list[Ranking]:
        """Put first the skills that serve both their sub-tasks and each other."""
        chosen = choose([one.relevance for one in rankings], self._library.config.router.alpha)
        return [Ranking(one.text, {skill: 1, **one.relevance}) for one, skill in zip(rankings, chosen, strict=True)]

    def _part(self, selector: Selector, request: str, ranking: Ranking, at: int, pinned: bool) -> Part:
        skills = ranking.skills[:SHORTLIST]
        if at == 0:
            skills += _suppliers(skills[0], [hit.skill for hit in selector.retrieve(request)])[:1]
        # Only for work on data that the request itself names: a model never stands in for a missing action.
        if not pinned and _MODEL_WORK.search(request) and _MODEL_WORK.search(" ".join(ranking.text.split()[:4])):
            skills.append(self._library.get(ASK.id))
        remote = frozenset(hit.skill.id for hit in selector.retrieve(ranking.text) if hit.score < _NEAR and not pinned)
        return Part(ranking.text, tuple(dict.fromkeys(skills)), pinned, remote)

    def _bind(self, grounds: Grounds, parts: Sequence[Part], on_text: Callable[[str], None]) -> Binding:
        first, schema = offer.prompt(grounds.request, parts), offer.schema(grounds.request, parts)
        fault = partial(answer.fault, parts=parts)
        prompt, answers = first, []
        tries: list[Binding] = []
        for _ in range(self._model.settings.repairs + 1):
            purpose = "repair" if tries else "bind"
            given = wait(self._model.ask(prompt, schema, purpose=purpose, check=fault, on_text=on_text))
            tries.append(bind(grounds, parts, answer.read(given, parts), self._library))
            if not (findings := tries[-1].findings()) or given in answers:
                break
            answers.append(given)
            faults = "\n".join([*findings[:10], "Answer again, with these faults corrected."])
            prompt = [*first, assistant(json.dumps(given, ensure_ascii=False)), user(faults)]
        return min(reversed(tries), key=lambda one: (bool(one.errors), bool(one.invented), len(one.findings())))

    def _routing(
        self, grounds: Grounds, parts: Sequence[Part], rankings: Sequence[Ranking], binding: Binding
    ) -> LLMRouting:
        plan, subtasks, unserved = None if binding.errors else binding.plan, [], False
        for at, (part, ranking, steps) in enumerate(zip(parts, rankings, binding.steps, strict=True)):
            reasons = [f"The model's plan fails its check: {error}" for error in binding.errors.get(at, ())[:3]]
            if not (steps or binding.errors):
                reasons, unserved = ["No skill fits it. Reword it, or add a skill that does it."], True
            elif plan and steps:
                reasons += [*binding.invented.get(at, ()), *doubts.of_part(grounds, part, steps, self._library)]
                if at == len(parts) - 1 and not unserved:
                    reasons += doubts.of_whole(grounds, parts, plan, self._library)
            ids = [*(step.skill for step in steps[-1:]), *(skill.id for skill in ranking.skills)]
            step, doubt = steps[-1].id if plan and steps else None, " ".join(dict.fromkeys(reasons)) or None
            subtasks.append(Subtask(part.text, tuple(dict.fromkeys(ids))[:TOP], step, doubt))
        status: Status = "no_skill" if unserved else "unsure"
        if plan and any(subtask.doubt for subtask in subtasks):
            plan = plan.model_copy(update={"status": "unsure"})
        elif plan:
            status = "ready" if all("default" in schema for schema in plan.parameters.values()) else "needs_input"
        return LLMRouting(grounds.request, status, tuple(subtasks), plan)


def _refusal(request: str, candidates: Collection[str] | None) -> LLMRouting | None:
    if len(request) > MAX_REQUEST:
        raise RoutingError(f"The request is over {MAX_REQUEST:,} characters. Shorten it, or split it.")
    if not re.search(r"\w", request):
        raise RoutingError("The request is empty. Say what to do, in plain words.")
    if candidates is not None and not candidates:
        return LLMRouting(request, "no_skill", (Subtask(request, doubt="No skill is allowed."),), None)
    return None


def _suppliers(consumer: Skill, among: Sequence[Skill]) -> list[Skill]:
    """The reads that need nothing, and give the table or the like that a first step needs."""
    shapes = parameters_of(consumer)
    needs = [name for name in consumer.required if offer.is_produced(consumer, name, shapes[name])]
    sources = [skill for skill in among if skill.policy.read_only and not skill.required]
    return [skill for skill in sources if any(edge_fit(skill, None, consumer, name) is Fit.YES for name in needs)]
