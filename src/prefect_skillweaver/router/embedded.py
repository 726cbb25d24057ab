"""The planner that needs no LLM: decompose, retrieve, compose, bind, and say how sure it is."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prefect_skillweaver.errors import LibraryError, RoutingError
from prefect_skillweaver.router.assemble import assemble
from prefect_skillweaver.router.bind import Binder, Call
from prefect_skillweaver.router.compose import choose
from prefect_skillweaver.router.decompose import Clause, Decomposition, decompose
from prefect_skillweaver.router.doubts import ignored_words, mistakes_action, opening
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import Weights, load_weights
from prefect_skillweaver.router.rephrase import in_turn, plainly, unfoldings
from prefect_skillweaver.router.retrieve import Categories, Retriever
from prefect_skillweaver.router.routing import Routing, Status, Subtask
from prefect_skillweaver.router.words import Reading, read, split_words, stem, stems
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten

MAX_REQUEST = 20_000
_SURE_READ, _SURE_WRITE, _NO_SKILL = 0.4, 0.65, 0.85
_NEARBY_CALLS, _MAX_REWORDED = 12, 48
_RIVAL = 0.03


@dataclass(frozen=True)
class _Ranking:
    clause: Clause
    chances: dict[Skill, float]
    """Of each shortlisted skill, the best first. What they leave of 1 is the chance that none fits."""
    pinned: bool = False

    @property
    def fits(self) -> bool:
        return 1 - sum(self.chances.values()) < _NO_SKILL

    def is_sure_of(self, skill: Skill) -> bool:
        chance = self.chances[skill]
        if not skill.policy.read_only:
            return chance >= _SURE_WRITE
        runner_up = max((other for rival, other in self.chances.items() if rival is not skill), default=0)
        return chance >= _SURE_READ and chance >= 1.6 * runner_up


class EmbeddedPlanner:
    def __init__(self, library: Library, index: SkillIndex, weights: Weights | None = None) -> None:
        self._library, self._index, self._weights = library, index, weights or load_weights()
        self._meanings = Meanings(index.encoder)
        self._categories = Categories(index, self._meanings)

    def plan(
        self, request: str, *, candidates: Collection[str] | None = None, pins: Mapping[int, str] | None = None
    ) -> Routing:
        self._check(request)
        allowed = None if candidates is None else {self._index.position[self._library.get(c).id] for c in candidates}
        if allowed == set():
            return Routing(request, "no_skill", (Subtask(request, doubt="No skill is allowed."),), None)
        retriever = Retriever(self._index, self._meanings, self._categories, sorted(allowed) if allowed else None)
        reading = read(request, self._index.encoder)
        parts = decompose(reading, retriever, self._weights.cut, self._weights.verbs)
        if not parts.clauses:
            return Routing(request, "no_skill", (Subtask(request, doubt="It says only what not to do."),), None)
        routing = self._route(reading, parts, retriever, {})
        if routing.status in ("unsure", "no_skill") and not parts.forbidden:
            for other_reading, other_parts, inner in self._rewordings(reading, parts, routing):
                other = self._route(other_reading, other_parts, retriever, {})
                if _is_unfolded(other, inner):
                    reading, parts, routing = other_reading, other_parts, other
                    break
        if routing.status == "unsure" and len(reading.words) <= _MAX_REWORDED:
            routing = self._second_choice(reading, parts, retriever, routing) or routing
        if stray := sorted(set(pins or ()) - set(range(len(parts.clauses)))):
            raise RoutingError(f"There is no sub-task {stray[0]} to pin. Use 0 to {len(parts.clauses) - 1}.")
        routing = self._route(reading, parts, retriever, pins) if pins else routing
        plan = routing.plan and routing.plan.model_copy(update={"request": request})
        return replace(routing, request=request, plan=plan)

    def _second_choice(
        self, reading: Reading, parts: Decomposition, retriever: Retriever, routing: Routing
    ) -> Routing | None:
        """Settle the one doubtful clause by binding: of its likely skills, only one, a read, may use all its words."""
        at, *others = (at for at, subtask in enumerate(routing.subtasks) if subtask.doubt)
        if others:
            return None
        ranking = self._rank(reading, retriever, parts.clauses[at], None)
        likely = [skill for skill, chance in list(ranking.chances.items())[:3] if chance > _RIVAL]
        tried = [(skill, self._route(reading, parts, retriever, {at: skill.id})) for skill in likely]
        ready = [(skill, other) for skill, other in tried if other.status == "ready"]
        verb = stem(reading.lower(ranking.clause.head))
        match [(skill, other) for skill, other in ready if verb in opening(skill)] or ready:
            case [(skill, other)] if skill.policy.read_only and sum(ranking.chances.values()) > _SURE_READ:
                return None if mistakes_action(reading, ranking.clause, skill, list(ranking.chances)) else other
        return None

    def _rewordings(
        self, reading: Reading, parts: Decomposition, routing: Routing
    ) -> Iterator[tuple[Reading, Decomposition, int]]:
        """The request with its one doubtful clause as two, and the position of the first of them."""
        doubtful = [at for at, subtask in enumerate(routing.subtasks) if subtask.doubt]
        if len(doubtful) > 1 or len(reading.words) > _MAX_REWORDED:
            return
        inner, texts = doubtful[0], [plainly(reading, clause) for clause in parts.clauses]
        for pair in unfoldings(reading, parts.clauses[inner]):
            yield *in_turn([*texts[:inner], *pair, *texts[inner + 1 :]], self._index.encoder), inner

    def _route(self, reading: Reading, parts: Decomposition, retriever: Retriever, pins: Mapping[int, str]) -> Routing:
        rankings = [self._rank(reading, retriever, c, pins.get(at)) for at, c in enumerate(parts.clauses)]
        served = [ranking for ranking in rankings if ranking.fits]
        binder = Binder(reading, retriever, self._meanings, self._weights)
        for ranking, skill in zip(
            served, choose([r.chances for r in served], self._library.config.router.alpha), strict=True
        ):
            binder.add(skill, ranking.clause)
        return self._answer(reading, parts, rankings, binder.calls)

    def _check(self, request: str) -> None:
        if len(request) > MAX_REQUEST:
            raise RoutingError(f"The request is over {MAX_REQUEST:,} characters. Shorten it, or split it.")
        if all(word.kind == "mark" for word in split_words(request)):
            raise RoutingError("The request is empty. Say what to do, in plain words.")
        if not self._index.skills:
            raise LibraryError("The library has no skills. Add a source, or run `skillweaver init` for a starter.")

    def _rank(self, reading: Reading, retriever: Retriever, clause: Clause, pin: str | None) -> _Ranking:
        if pin is not None:
            return _Ranking(clause, {self._library.get(pin): 1.0}, pinned=True)
        shortlist = retriever.shortlist(reading, clause.span, clause.head)
        retired = [bool(re.search(r"\bDEPRECATED\b|[Dd]eprecated[:.\]]", s.description)) for s in shortlist.skills]
        odds = self._weights.skill.shares(shortlist.features) * np.where([*retired, False], 0.02, 1)
        shares = (odds / odds.sum()).tolist()
        return _Ranking(clause, dict(sorted(zip(shortlist.skills, shares, strict=False), key=lambda pair: -pair[1])))

    def _answer(self, reading: Reading, parts: Decomposition, rankings: list[_Ranking], calls: list[Call]) -> Routing:
        stated = {call.clause: at for at, call in reversed(list(enumerate(calls))) if not call.implied}
        doubts = [
            self._doubts(reading, parts, ranking, calls, stated[ranking.clause])
            if ranking.fits
            else ["No skill fits it. Reword it, or add a skill that does it."]
            for ranking in rankings
        ]
        plan = assemble(reading, calls, unsure=any(doubts)) if calls else None
        subtasks = []
        for ranking, reasons in zip(rankings, doubts, strict=True):
            at = stated.get(ranking.clause)
            ranked = [*([] if at is None else [calls[at].skill]), *ranking.chances]
            ids = tuple(dict.fromkeys(skill.id for skill in ranked))[:10]
            step = plan.steps[at].id if plan and at is not None else None
            subtasks.append(Subtask(_wording(reading, ranking.clause), ids, step, " ".join(reasons) or None))
        status: Status = "ready"
        if plan is None or not all(ranking.fits for ranking in rankings):
            status = "no_skill"
        elif any(doubts):
            status = "unsure"
        elif any("default" not in schema for schema in plan.parameters.values()):
            status = "needs_input"
        return Routing(reading.request, status, tuple(subtasks), plan)

    def _doubts(
        self, reading: Reading, parts: Decomposition, ranking: _Ranking, calls: Sequence[Call], position: int
    ) -> list[str]:
        clause, skill = ranking.clause, calls[position].skill
        nearby = calls[max(0, position - _NEARBY_CALLS) : position + _NEARBY_CALLS]
        rivals = [other for other in ranking.chances if other is not skill]
        reasons = [doubt for call in nearby if call.clause is clause for doubt in call.doubts]
        if not ranking.is_sure_of(skill):
            reasons.append(f"{skill.id} is only a guess.")
        elif not ranking.pinned and mistakes_action(reading, clause, skill, rivals):
            reasons.append(f'{skill.id} may not do what "{reading.lower(clause.head)}" asks.')
        if ignored := ignored_words(reading, clause, nearby, self._meanings):
            reasons.append(f'The plan makes no use of "{shorten(" ".join(ignored), 80)}".')
        for piece in parts.near_cuts:
            if piece.head in clause.span and stem(reading.lower(piece.head)) in self._weights.verbs:
                reasons.append(f'"{shorten(_wording(reading, piece), 80)}" may be a step of its own.')
        if position == len(calls) - 1 or calls[-1].clause is clause:
            broken = [piece for piece in parts.forbidden if not self._is_left_out(reading, piece, calls)]
            reasons += [f'The plan may not honour "{shorten(_wording(reading, piece), 80)}".' for piece in broken]
        return reasons

    def _is_left_out(self, reading: Reading, forbidden: Clause, calls: Sequence[Call]) -> bool:
        """Whether a "don't" names a write of the library that the plan does without, rather than limiting a step."""
        action = stem(reading.lower(forbidden.head + 1))
        if any(action in stems(call.skill.name) for call in calls):
            return False
        return any(action in stems(skill.name) and not skill.policy.read_only for skill in self._index.skills)


def _is_unfolded(routing: Routing, inner: int) -> bool:
    """Whether a rewording leaves no doubt, and its new step feeds the next."""
    if routing.status != "ready" or routing.plan is None:
        return False
    steps = {step.id: step for step in routing.plan.steps}
    first, second = (steps[str(subtask.step)] for subtask in routing.subtasks[inner : inner + 2])
    return first.id in second.inputs and first.skill != second.skill


def _wording(reading: Reading, clause: Clause) -> str:
    """A clause without the connectives and punctuation around it."""
    start = next(at for at in clause.span if at == clause.head or reading.lower(at) not in ("and", "then", "but", ","))
    return reading.text(range(start, clause.span.stop)).rstrip(" ,.;\n")
