"""What a method of routing answered, live or in the saved output of `--batch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.evaluation.calls import Call, calls_of
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.evaluation.reading import SIZE_LIMIT, json_lines, placed
from prefect_skillweaver.files import read_text
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.routing import Routing, Status, Subtask


@dataclass(frozen=True)
class Answer:
    """A method fills in what it gives: a search its ranking, a decomposition its sub-tasks, a planner the rest too."""

    ranking: tuple[str, ...] | None = None
    subtasks: tuple[Subtask, ...] = ()
    status: Status | None = None
    calls: tuple[Call, ...] = ()
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str | None = None

    @classmethod
    def of(cls, routing: Routing) -> Self:
        calls = calls_of(routing.plan) if routing.plan else ()
        return cls(subtasks=routing.subtasks, status=routing.status, calls=calls)


class _Error(BaseModel):
    message: str


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    skills: tuple[str, ...] | None = None
    subtasks: tuple[Subtask, ...] = ()
    status: Status | None = None
    plan: Plan | None = None
    error: _Error | None = None

    def answer(self) -> Answer:
        if self.skills is None and not (self.status or self.subtasks or self.error):
            raise ValueError("it is no answer. Give the output of `plan --batch` or `search --batch`.")
        try:
            calls = calls_of(self.plan) if self.plan else ()
        except KeyError as cause:
            raise ValueError(f"the plan refers to {cause}, which it does not define. Plan it again.") from None
        return Answer(self.skills, self.subtasks, self.status, calls, error=self.error.message if self.error else None)


def read_answers(path: Path, cases: Sequence[Case]) -> list[Answer]:
    """The answer to each case, found by id."""
    saved: dict[str, Answer] = {}
    for place, data in json_lines(path, read_text(path, limit=SIZE_LIMIT)):
        with placed(path, place):
            line = _Line.model_validate(data)
            if line.id in saved:
                raise ValueError(f"the id {line.id!r} is answered twice. Keep the answers of one run.")
            saved[line.id] = line.answer()
    if not any(case.id in saved for case in cases):
        raise InputError(f"{path} answers none of the cases. Give each case an `id`, and plan them with --batch.")
    return [saved.get(case.id, Answer(error=f"{path} holds no answer to it.")) for case in cases]
