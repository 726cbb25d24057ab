"""`--batch`: many requests in, and a JSON line out for each."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from prefect_skillweaver.cli import output
from prefect_skillweaver.errors import InputError, RoutingError, UnknownSkillError
from prefect_skillweaver.files import MEGABYTE, faults, read_text


class Query(BaseModel):
    """One line of a batch. No other field is read."""

    id: Any = None
    query: str
    candidates: list[str] | None = None


def read(path: Path) -> list[Query]:
    """The whole file, so that a malformed line is found before any work is done."""
    queries = []
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    for number, line in enumerate(read_text(path, limit=256 * MEGABYTE).split("\n"), 1):
        if not line.strip():
            continue
        try:
            queries.append(Query.model_validate(json.loads(line)))
        except (ValueError, RecursionError) as cause:
            fault = faults(cause) if isinstance(cause, ValidationError) else "it is not JSON"
            example = '{"id": "1", "query": "..."}'
            raise InputError(f"{path}, line {number}: {fault}. Write each line as {example}.") from cause
    return queries


def answer(queries: list[Query], reply: Callable[[Query], dict[str, Any]]) -> int:
    """Print a line a query, and return the exit status. A bad query costs only its own line."""
    status = 0
    for query in queries:
        try:
            output.emit({"id": query.id} | reply(query))
        except (RoutingError, UnknownSkillError) as error:
            output.emit({"id": query.id, "error": {"message": str(error)}})
            status = error.exit_status
    return status
