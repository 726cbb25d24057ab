"""What the rest of the product knows about a skill."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from prefect_skillweaver.config.skills import Policy

Schema = Mapping[str, Any]
Kind = Literal["python", "mcp", "instructions", "catalog"]

_UNDECLARED = Policy()


@dataclass(frozen=True, eq=False)
class Skill:
    """One thing that a step can do."""

    id: str
    name: str
    source: str
    kind: Kind
    description: str = ""
    input_schema: Schema = field(default_factory=dict)
    output_schema: Schema | None = None
    category: str | None = None
    tags: tuple[str, ...] = ()
    body: str = ""
    """The instructions of a SKILL.md file."""
    allowed_tools: tuple[str, ...] = ()
    """What a SKILL.md file lists under `allowed-tools`, as written."""
    folder: Path | None = None
    """Where a SKILL.md file lies, with the files that it refers to."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """An MCP tool's annotations. They are claims, and `policy` holds what is believed."""
    policy: Policy = _UNDECLARED

    function: Callable[..., Any] | None = None
    """A Python skill's plain function."""
    task: Any = None
    """The user's own Prefect task around `function`, if there is one."""
    input_types: Mapping[str, Any] = field(default_factory=dict)
    output_type: Any = Any
    validator: Callable[..., Any] | None = None
    """The owner's check that a result fetched early is still good."""
    predict: Callable[..., Any] | None = None
    """The owner's own prediction for speculation."""

    @property
    def parameters(self) -> Mapping[str, Schema]:
        """The schema of each parameter, by name."""
        properties = self.input_schema.get("properties") or {}
        return {name: schema if isinstance(schema, Mapping) else {} for name, schema in properties.items()}

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(self.input_schema.get("required") or ())


@dataclass(frozen=True)
class Problem:
    """Something that did not load, and why."""

    source: str
    message: str
