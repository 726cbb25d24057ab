"""The planner that needs no LLM: decompose, retrieve, compose, bind, and say how sure it is."""

from collections.abc import Collection, Mapping

from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.router.answer import answer
from prefect_skillweaver.router.catalogue import Catalogue
from prefect_skillweaver.router.decompose import decompose
from prefect_skillweaver.router.draft import draft, reconsidered
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Weights, load_weights
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.router.routing import Routing, Subtask
from prefect_skillweaver.router.words import read, split_words
from prefect_skillweaver.skills.library import Library

MAX_REQUEST = 20_000


class EmbeddedPlanner:
    def __init__(self, library: Library, index: SkillIndex, weights: Weights | None = None) -> None:
        self._library, self._weights, self._catalogue = library, weights or load_weights(), Catalogue(index)

    def plan(
        self, request: str, *, candidates: Collection[str] | None = None, pins: Mapping[int, str] | None = None
    ) -> Routing:
        _check(request)
        index, weights = self._catalogue.index, self._weights
        allowed = None if candidates is None else list({index.position[self._library.get(c).id] for c in candidates})
        if allowed == []:
            return Routing(request, "no_skill", (Subtask(request, doubt="No skill is allowed."),), None)
        reading = read(request, index.encoder)
        retrieval = Retrieval(self._catalogue, reading, allowed)
        parts = decompose(retrieval, weights.skill, weights.cut)
        if not parts.clauses:
            return Routing(request, "no_skill", (Subtask(request, doubt="It says only what not to do."),), None)
        alpha, mentions = self._library.config.router.alpha, Mentions(reading, weights.value)
        best = reconsidered(draft(retrieval, mentions, parts, weights, alpha, {}), weights, alpha)
        if pins:
            if stray := sorted(set(pins) - set(range(len(best.choices)))):
                raise RoutingError(f"There is no sub-task {stray[0]} to pin. Use 0 to {len(best.choices) - 1}.")
            pinned = {at: self._library.get(name) for at, name in pins.items()}
            best = draft(retrieval, mentions, best.parts, weights, alpha, pinned)
        return answer(best, weights.plan)


def _check(request: str) -> None:
    if len(request) > MAX_REQUEST:
        raise RoutingError(f"The request is over {MAX_REQUEST:,} characters. Shorten it, or split it.")
    if all(word.kind == "mark" for word in split_words(request)):
        raise RoutingError("The request is empty. Say what to do, in plain words.")
