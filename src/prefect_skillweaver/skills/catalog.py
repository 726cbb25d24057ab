"""A `.jsonl` catalogue: skills that can be planned but not run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.files import MEGABYTE, faults, read_text
from prefect_skillweaver.skills.model import Problem, Skill
from prefect_skillweaver.skills.schemas import vetted
from prefect_skillweaver.skills.source import Source

SIZE_LIMIT = 256 * MEGABYTE


class _Entry(BaseModel):
    name: Annotated[str, Field(min_length=1)]
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    annotations: dict[str, Any] | None = None
    category: str | None = None
    tags: tuple[str, ...] | None = None


class Catalog(Source):
    def __init__(self, label: str, path: Path) -> None:
        super().__init__(label, None)
        self._path = path

    def load(self) -> Iterator[Skill | Problem]:
        text = read_text(self._path, limit=SIZE_LIMIT, error=LibraryError)
        if not text.strip():
            raise LibraryError(f"{self._path} is empty. List one skill a line, or remove the source.")
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                entry = _Entry.model_validate_json(line)
            except ValidationError as cause:
                yield Problem(self.label, f"Line {number} is skipped. {faults(cause)}. Correct that line.")
            else:
                yield from vetted(self._skill(entry), self.label)

    def _skill(self, entry: _Entry) -> Skill:
        source, _, name = entry.name.partition("/")
        return Skill(
            id=entry.name,
            name=name or entry.name,
            source=source if name else self._path.stem,
            kind="catalog",
            description=entry.description or "",
            input_schema=entry.input_schema or {},
            output_schema=entry.output_schema,
            category=entry.category,
            tags=entry.tags or (),
            hints=entry.annotations or {},
        )
