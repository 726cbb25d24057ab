"""An MCP tool as a skill."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from prefect_skillweaver.errors import NotSentError
from prefect_skillweaver.files import faults
from prefect_skillweaver.skills.mcp.saved_listings import ToolListing
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import NoJsonFormError, to_json

_NOTES = ("default", "description", "examples", "title")


class _Tool(BaseModel):
    name: str = Field(min_length=1)
    title: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = Field(None, alias="inputSchema")
    output_schema: dict[str, Any] | None = Field(None, alias="outputSchema")
    annotations: dict[str, Any] | None = None


def listing_of(tools: Iterable[Any], redact: Callable[[str], str]) -> ToolListing:
    """The well-formed tools of a server's answer, without its secrets."""
    listing = ToolListing()
    # A server that repeats a page repeats its tools.
    for raw in {repr(tool): tool for tool in tools}.values():
        try:
            tool = _Tool.model_validate(raw)
        except ValidationError as cause:
            name = raw.get("name", "A tool") if isinstance(raw, dict) else "A tool"
            listing.problems.append(redact(f"{name} is skipped. {faults(cause)}. Correct it in the server."))
            continue
        _drop_secrets([tool.input_schema, tool.output_schema, tool.annotations], redact)
        listing.tools.append(
            {
                "name": tool.name,
                "description": redact(tool.description or tool.title or "").strip(),
                "input_schema": tool.input_schema or {},
                "output_schema": tool.output_schema,
                "hints": tool.annotations or {},
            }
        )
    return listing


def tool_skill(server: str, tool: Mapping[str, Any]) -> Skill:
    """The skill for a tool of a listing."""
    return Skill(id=f"{server}/{tool['name']}", source=server, kind="mcp", category=server, **tool)


def _drop_secrets(pending: list[Any], redact: Callable[[str], str]) -> None:
    """A server may offer its own token as a parameter's default, and plans record schemas and defaults."""
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            for key in _NOTES:
                if key in value and redact(text := str(value[key])) != text:
                    del value[key]
            # The keys of `properties` are names: a parameter may be called `description`.
            for key, child in value.items():
                pending += child.values() if key == "properties" and isinstance(child, dict) else [child]


def json_arguments(skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
    sent = {}
    for name, value in arguments.items():
        try:
            sent[name] = to_json(value)
        except NoJsonFormError as cause:
            raise NotSentError(f"{skill.id} takes only JSON for {name}, and {cause}. Convert it in a step.") from None
    return sent
