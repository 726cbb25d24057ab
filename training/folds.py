"""Fit the networks in turn, each with a copy for every fold.

Each network reads what the ones before it say. So that it learns how they err on requests that are new to them, its
rows come from the copies that were fitted without that request's fold. Those also give the cross-validated figures.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from prefect_skillweaver.router.decompose import decompose
from prefect_skillweaver.router.draft import Draft, draft, reconsidered
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Array, Network, Rows, Weights
from training import corpus
from training.examples import Example
from training.fit import Group, Recipe, Table

ALPHA = 0.5
RECIPES = {
    "skill": Recipe(hidden=96, epochs=5, dropout=0.05, among=True, label_dropout=0.55, common=16),
    "cut": Recipe(hidden=96, epochs=6, dropout=0.3, batch=128, label_dropout=0.4),
    "value": Recipe(hidden=96, epochs=4, dropout=0.2, batch=32),
    "argument": Recipe(hidden=128, epochs=6, dropout=0.12, batch=96, among=True, common=15),
    "step": Recipe(hidden=64, epochs=5, dropout=0.08, batch=128, label_dropout=0.5, common=12),
    "plan": Recipe(hidden=32, epochs=14, dropout=0.0, batch=128),
}
_REPEATS = {"nestful": 3, "coarse": 2}
"""The sets that have unstated steps and bare chains are small, so their rows count several times."""


class Rule(Network):
    """Stands in for a network, with a plain function of the same numbers."""

    def __init__(self, rule: Callable[[Array], Array]) -> None:
        self._rule = rule

    def scores(self, rows: Rows) -> Array:
        return self._rule(rows.numbers)


def _as_ranked(numbers: Array) -> Array:
    """A step's share among its rivals after composition, times the chance that any skill fits."""
    chance = np.clip(numbers[:, 3:4] * (1 - numbers[:, 27:28]), 1e-4, 1 - 1e-4)
    return np.tile(np.log(chance / (1 - chance)), 2)


RANKED_ONLY = Rule(_as_ranked)
"""The judge of steps before there is one."""


class Training:
    """The rows of each network, and a copy of it for each fold."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.tables: dict[str, tuple[Table, list[Example]]] = {}
        self.folds: list[dict[str, Network]] = [dict.fromkeys(RECIPES, RANKED_ONLY) for _ in range(corpus.FOLDS)]
        self.mentions: dict[Example, Mentions] = {}
        self.drafts: dict[Example, Draft] = {}

    def run(self) -> None:
        self.learn("skill", Example.skills)
        self.learn("cut", lambda example: example.cuts(self.unseen(example).skill))
        self.learn("value", Example.values)
        self.mentions = {example: Mentions(example.reading, self.unseen(example).value) for example in self.examples}
        self.learn("argument", lambda example: example.arguments(self.mentions[example], self.unseen(example).skill))
        self.learn_to_judge()

    def learn_to_judge(self) -> None:
        # Planning is the slow part, and half of the generated requests are enough to learn from.
        judged = [e for at, e in enumerate(self.examples) if e.parts and (at % 2 or "starts" not in e.case)]
        judged = [example for example in judged if "only" not in example.case]
        self.drafts = {example: drafted(example, self.unseen(example), self.mentions[example]) for example in judged}
        self.learn("step", lambda example: example.verdicts(self.drafts[example])[0], judged)
        self.drafts = {example: self._rejudged(example) for example in judged}
        self.learn("plan", lambda example: [example.verdicts(self.drafts[example])[1]], judged)

    def _rejudged(self, example: Example) -> Draft:
        """The draft under the judge. It is bound again only if the judge changes what later steps build on."""
        weights, first = self.unseen(example), self.drafts[example]
        choices = [replace(choice, chances=weights.step.chances(choice.rows)) for choice in first.choices]
        second = replace(first, choices=choices)
        if replace(second, choices=choices[:-1]).calls == replace(first, choices=first.choices[:-1]).calls:
            return second
        return draft(first.retrieval, first.mentions, first.parts, weights, ALPHA, {})

    def learn(
        self, name: str, rows: Callable[[Example], Iterable[Group]], examples: Sequence[Example] | None = None
    ) -> None:
        examples = [e for e in examples or self.examples if e.case.get("only", name) == name]
        found = [(example, group) for example in examples for group in rows(example)]
        self.tables[name] = Table([group for _, group in found]), [example for example, _ in found]
        for fold, networks in enumerate(self.folds):
            networks[name] = self.fit(name, lambda example, fold=fold: example.fold != fold)

    def fit(self, name: str, is_seen: Callable[..., bool]) -> Network:
        table, owners = self.tables[name]
        chosen = [at for at, e in enumerate(owners) if is_seen(e) for _ in range(_REPEATS.get(e.origin, 1))]
        return table.fit(chosen, RECIPES[name])

    def unseen(self, example: Example) -> Weights:
        """The networks that were fitted without this request's fold."""
        return Weights(**self.folds[example.fold])

    def weights(self, without: tuple[str, ...] = ()) -> Weights:
        """Networks fitted on all folds, but for the requests of some origins."""
        return Weights(**{name: self.fit(name, lambda e: not e.origin.startswith(without)) for name in RECIPES})


def drafted(example: Example, weights: Weights, mentions: Mentions | None = None, alpha: float = ALPHA) -> Draft:
    parts = decompose(example.retrieval, weights.skill, weights.cut)
    return draft(example.retrieval, mentions or Mentions(example.reading, weights.value), parts, weights, alpha, {})


def planned(example: Example, weights: Weights, alpha: float = ALPHA) -> Draft:
    """The draft that the planner would answer with."""
    return reconsidered(drafted(example, weights, alpha=alpha), weights, alpha)
