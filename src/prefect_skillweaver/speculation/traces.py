"""Recorded agent episodes and the tools that they call, as files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.files import MEGABYTE, faults, read_text
from prefect_skillweaver.values import shorten

MAX_SIZE = 256 * MEGABYTE

T = TypeVar("T")


class UserText(BaseModel):
    type: Literal["user"]
    text: str


class ModelTurn(BaseModel):
    type: Literal["model"]


class ToolCall(BaseModel):
    type: Literal["call"]
    tool: str
    arguments: dict[str, Any] = {}
    result: Any = None
    error: bool | str | None = False
    turn: int | None = None


class Episode(BaseModel):
    task_id: str | int | None = None
    events: list[Annotated[UserText | ModelTurn | ToolCall, Field(discriminator="type")]]

    @property
    def calls(self) -> list[ToolCall]:
        return [event for event in self.events if isinstance(event, ToolCall)]

    def beats(self) -> Iterator[UserText | ModelTurn | list[ToolCall]]:
        """The events, with the calls of one turn together."""
        for _, group in groupby(self.events, lambda one: (one.turn,) if isinstance(one, ToolCall) else id(one)):
            events = list(group)
            yield [one for one in events if isinstance(one, ToolCall)] if isinstance(events[0], ToolCall) else events[0]


class InputSchema(BaseModel, extra="allow"):
    properties: dict[str, Any] = {}
    required: list[str] = []


class Tool(BaseModel):
    read_only: bool = False
    local: bool = False
    """It runs in the agent's own process: not worth starting early, and no write."""
    requires: tuple[str, ...] = ()
    input_schema: InputSchema | None = None


def read_episodes(path: Path) -> list[Episode]:
    """JSON lines, an episode each."""
    lines = enumerate(read_text(path, limit=MAX_SIZE).split("\n"), 1)
    episode = TypeAdapter(Episode)
    episodes = [_parse(episode, line, f"Line {number} of {path}") for number, line in lines if line.strip()]
    if not episodes:
        raise InputError(f"{path} holds no episode. Give it one JSON object a line, each with `events`.")
    return episodes


def read_tools(path: Path) -> dict[str, Tool]:
    """A JSON object of the tools by name."""
    return _parse(TypeAdapter(dict[str, Tool]), read_text(path, limit=MAX_SIZE), str(path))


def unlisted(episodes: Sequence[Episode], tools: Mapping[str, Tool]) -> list[str]:
    """The tools that are called and not described. They count as writes."""
    return sorted({call.tool for episode in episodes for call in episode.calls} - tools.keys())


def _parse(adapter: TypeAdapter[T], text: str, place: str) -> T:
    try:
        return adapter.validate_json(text)
    except ValidationError as cause:
        raise InputError(
            f"{place} cannot be read: {shorten(faults(cause))}. See `skillweaver replay --help`."
        ) from None
