"""The model's answer to an offer, as typed data."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from prefect_skillweaver.files import faults
from prefect_skillweaver.llm.prompts import as_data
from prefect_skillweaver.router.llm.offer import Part
from prefect_skillweaver.values import shorten

MAX_CALLS = 50


class Condition(BaseModel):
    part: int = Field(alias="from")
    test: str


class Call(BaseModel):
    skill: str
    arguments: dict[str, Any] = {}
    only_if: Condition | None = None


class Shared(BaseModel):
    done_by: int


Served = list[Call] | Shared | Literal["none"]

_ANSWER = TypeAdapter(dict[str, Call | Served])


def read(answer: Any, parts: Sequence[Part], *, whole: bool = True) -> list[Served]:
    """How each part is served. Raises ValueError, also for a skill that was not offered: a server may let one by."""
    try:
        given = _ANSWER.validate_python(answer)
    except ValidationError as cause:
        raise ValueError(f"it is malformed: {shorten(faults(cause), 200)}") from None
    found: list[Served] = []
    for number, part in enumerate(parts, 1):
        if (served := given.get(f"part{number}")) is None:
            if whole:
                raise ValueError(f"part{number} is missing")
            break
        served = [served] if isinstance(served, Call) else served
        calls = served if isinstance(served, list) else []
        for call in calls:
            if call.skill not in {skill.id for skill in part.skills}:
                raise ValueError(f"the skill {as_data(call.skill, 80)} was not offered for part {number}")
        if len(calls) > MAX_CALLS or (isinstance(served, Shared) and not 0 < served.done_by < number):
            raise ValueError(f"part{number} has too many calls, or names no earlier part")
        found.append(served or "none")
    return found


def fault(answer: Any, parts: Sequence[Part]) -> str | None:
    try:
        read(answer, parts)
    except ValueError as cause:
        return str(cause)
    return None


def so_far(text: str, parts: Sequence[Part]) -> list[Served]:
    """The calls of an answer that is still streaming in, if its last brace is the end of a call."""
    closed = text[: text.rfind("}") + 1]
    for ending in ("}", "]}", ""):
        try:
            return read(json.loads(closed + ending), parts, whole=False)
        except (ValueError, RecursionError):
            continue
    return []
