"""A method on some cases: running it, and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.pool import ThreadPool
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
    without: str | None = None

    @classmethod
    def of(cls, name: str, cases: Sequence[Case], answers: Sequence[Answer], skills: Mapping[str, Skill]) -> Self:
        saved, tokens = context_use(cases, answers, skills)
        scores = score(cases, answers, skills) | ({"context_saved": saved} if saved else {})
        errors = sum(answer.error is not None for answer in answers)
        return cls(name, len(cases), errors, scores, tokens, worst_misses(cases, answers, skills))

    def to_dict(self, misses: int) -> dict[str, Any]:
        return {
            "method": self.name,
            "without": self.without,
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
    method: Method
    cases: Sequence[Case]
    without: str | None = None
    """What the library lacks in these cases, in words."""

    @property
    def name(self) -> str:
        return f"{self.method.name} without {self.without}" if self.without else self.method.name

    def run(self, skills: Mapping[str, Skill], jobs: int, progress: Callable[[str, int, int], None]) -> Result:
        result = Result.of(self.method.name, self.cases, self._answers(jobs, progress), skills)
        return replace(result, without=self.without)

    def _answers(self, jobs: int, progress: Callable[[str, int, int], None]) -> list[Answer]:
        """The answer to each case. A model is asked `jobs` requests at once."""
        answers: list[Answer] = []
        silent = 0
        ask = partial(attempt, self.method.ask)
        # Unlike an executor's, this pool's threads are not waited for, so Ctrl-C need not wait for a slow model.
        with ThreadPool(min(jobs, len(self.cases))) as pool:
            progress(self.name, 0, len(self.cases))
            for answer in pool.imap(ask, self.cases) if self.method.uses_model else map(ask, self.cases):
                answers.append(answer)
                progress(self.name, len(answers), len(self.cases))
                silent = silent + 1 if self.method.uses_model and answer.error and not answer.prompt_tokens else 0
                if silent == min(SILENT_LIMIT, len(self.cases)):
                    raise LLMError(f"{self.name} was stopped, as the model's server gives no answers. {answer.error}")
        return answers
