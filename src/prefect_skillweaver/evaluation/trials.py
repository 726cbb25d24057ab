"""A method on some cases: running it, and its result."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from prefect_skillweaver.errors import LLMError
from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.evaluation.context import context_use
from prefect_skillweaver.evaluation.methods import Method, attempt
from prefect_skillweaver.evaluation.metrics import Score, score
from prefect_skillweaver.evaluation.misses import Miss, worst_misses
from prefect_skillweaver.skills.model import Skill

SILENT_LIMIT = 5
"""After so many requests in a row to which the model's server says nothing, the rest would only measure an outage."""


@dataclass(frozen=True)
class Result:
    name: str
    requests: int
    errors: int
    scores: Mapping[str, Score]
    tokens: Mapping[str, int]
    misses: Sequence[Miss]

    @classmethod
    def of(cls, name: str, cases: Sequence[Case], answers: Sequence[Answer], skills: Mapping[str, Skill]) -> Self:
        saved, tokens = context_use(cases, answers, skills)
        scores = score(cases, answers, skills) | ({"context_saved": saved} if saved else {})
        errors = sum(answer.error is not None for answer in answers)
        return cls(name, len(cases), errors, scores, tokens, worst_misses(cases, answers, skills))

    def to_dict(self, misses: int) -> dict[str, Any]:
        return {
            "method": self.name,
            "requests": self.requests,
            "errors": self.errors,
            "metrics": {name: value.percent for name, value in self.scores.items()},
            "counts": {name: value.count for name, value in self.scores.items()},
            "tokens": dict(self.tokens),
            "misses": [
                {"id": m.case.id, "query": m.case.query, "status": m.status, "kind": m.kind.value, "faults": m.faults}
                for m in self.misses[:misses]
            ],
        }


@dataclass(frozen=True)
class Trial:
    name: str
    method: Method
    cases: Sequence[Case]

    def answers(self, jobs: int, progress: Callable[[str, int, int], None]) -> list[Answer]:
        """The answer to each case. A model is asked `jobs` requests at once."""
        answers: list[Answer] = []
        silent = 0
        ask = partial(attempt, self.method.ask)
        pool = ThreadPoolExecutor(jobs)
        try:
            progress(self.name, 0, len(self.cases))
            for answer in pool.map(ask, self.cases) if self.method.uses_model else map(ask, self.cases):
                answers.append(answer)
                progress(self.name, len(answers), len(self.cases))
                silent = silent + 1 if self.method.uses_model and answer.error and not answer.prompt_tokens else 0
                if silent == min(SILENT_LIMIT, len(self.cases)):
                    raise LLMError(f"{self.name} was stopped, as the model's server gives no answers. {answer.error}")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return answers
