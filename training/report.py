"""The figures of docs/routing.md: cross-validated, with each set left out, and with each learned part replaced."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.metrics import score
from prefect_skillweaver.evaluation.reading import read_cases
from prefect_skillweaver.router.answer import answer
from prefect_skillweaver.router.draft import Draft
from prefect_skillweaver.router.network import Array, Network, Weights
from prefect_skillweaver.router.words import KINDS, LITERALS
from prefect_skillweaver.skills.library import Library
from training.corpus import LABELLED
from training.examples import Example
from training.folds import RANKED_ONLY, Rule, Training, planned

_SHOWN = ("selection", "order", "parameters", "parameters_exact", "nested", "average", "accuracy.multiple")
_SHOWN_TOO = ("accuracy.irrelevance", "ready", "ready_skills_right", "ready_wholly_right")


def _by_cosine(numbers: Array) -> Array:
    """Skills by their cosine to the clause, and never "none"."""
    return 30 * numbers[:, 2:3] * (1 - numbers[:, :1])


def _at_sentence_ends(numbers: Array) -> Array:
    return 8 * numbers[:, 66:67] - 4


def _literals_and_names(numbers: Array) -> Array:
    said = numbers[:, [KINDS.index(kind) for kind in (*LITERALS, "name")]].sum(axis=1, keepdims=True)
    return np.tile(4 * said - 2, 3)


def _by_meaning(numbers: Array) -> Array:
    """Options by their cosine to the parameter."""
    return 10 * numbers[:, -65:-64] + numbers[:, :1]


_PLAIN: Mapping[str, Network] = {
    "skill": Rule(_by_cosine),
    "cut": Rule(_at_sentence_ends),
    "value": Rule(_literals_and_names),
    "argument": Rule(_by_meaning),
    "step": RANKED_ONLY,
    "plan": Rule(lambda numbers: np.full((1, 2), 9.0)),
}


class Report:
    def __init__(self, training: Training, data: Path) -> None:
        self._training = training
        self._libraries = {name: Library(data / name / "skills.jsonl") for name in LABELLED}
        self._cases = {
            name: {case.id: case for case in read_cases(data / name / "cases.jsonl", library)}
            for name, library in self._libraries.items()
        }

    def cross_validated(self) -> Iterator[str]:
        training = self._training
        for origin in (*LABELLED, "nestools-all"):
            yield self._line(origin, origin, training.unseen, planned)

    def left_out(self, name: str) -> Iterator[str]:
        weights = self._training.weights(without=(name,))
        for origin in (name, "nestools-all") if name == "nestools" else (name,):
            yield self._line(f"{origin}, left out", origin, lambda _: weights, planned)

    def ablated(self, origin: str = "nestools") -> Iterator[str]:
        unseen = self._training.unseen
        yield self._line("alpha = 1", origin, unseen, lambda example, weights: planned(example, weights, alpha=1))
        for name, plain in _PLAIN.items():
            yield self._line(
                f"without {name}", origin, lambda e, swap={name: plain}: replace(unseen(e), **swap), planned
            )

    def _line(
        self, title: str, origin: str, weights_for: Callable[..., Weights], plan: Callable[[Example, Weights], Draft]
    ) -> str:
        name, cases, answers = origin.removesuffix("-all"), [], []
        for example in (example for example in self._training.examples if example.origin == origin):
            weights = weights_for(example)
            cases.append(self._cases[name][example.case["id"]])
            routing = answer(plan(example, weights), weights.plan) if example.parts else None
            answers.append(Answer.of(routing) if routing else Answer(status="no_skill"))
        scores = score(cases, answers, self._libraries[name].skills)
        shown = [f"{metric} {100 * scores[metric].share:.1f}" for metric in (*_SHOWN, *_SHOWN_TOO) if metric in scores]
        return f"{title} ({len(cases)}): {', '.join(shown)}"
