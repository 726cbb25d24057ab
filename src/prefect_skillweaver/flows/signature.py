"""A plan's parameters as the typed parameters of a Python function."""

import keyword
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from prefect_skillweaver.plan.arguments import conform
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.plan.schemas import Shape

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}
# Prefect keeps the first two for itself, and checks parameters with a pydantic model.
_RESERVED = {"return_state", "wait_for", "self", "args", "kwargs", *dir(BaseModel)}


@dataclass(frozen=True)
class Parameter:
    key: str
    """Its name in the plan."""
    name: str
    """Its name in Python."""
    annotation: Any
    required: bool
    default: Any
    description: str


def parameters_of(plan: Plan, reserved: frozenset[str] = frozenset()) -> list[Parameter]:
    """The required ones first, as Python asks."""
    parameters, taken = [], _RESERVED | reserved
    for key, schema in plan.parameters.items():
        name = identifier(key, "value")
        while name in taken or (name != key and name in plan.parameters):
            name += "_"
        taken.add(name)
        shape = Shape.of(schema)
        default, annotation = conform(schema.get("default"), shape), _annotation(shape)
        if "default" in schema and default is None and annotation is not Any:
            annotation |= None
        description = " ".join(str(schema.get("description", "")).split())
        parameters.append(Parameter(key, name, annotation, "default" not in schema, default, description))
    return sorted(parameters, key=lambda parameter: not parameter.required)


def identifier(text: str, fallback: str) -> str:
    """A Python name that is close to some text."""
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).lstrip("_")
    name = name if name[:1].isalpha() else f"{fallback}_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name


def flow_name(plan: Plan) -> str:
    """The plan's name without the characters that Prefect refuses."""
    return re.sub(r"[/%&<>\s]+", "-", plan.name) or "plan"


def _annotation(shape: Shape, depth: int = 3) -> Any:
    choices = shape.schema.get("enum")
    if choices and all(isinstance(choice, str | int) for choice in choices):
        return Literal[tuple(choices)]
    members = [
        list[_annotation(shape.item, depth - 1) if depth else Any]  # type: ignore[misc]
        if kind == "array"
        else _SCALARS.get(kind, dict[str, Any])
        for kind in sorted(shape.types, key=lambda kind: (kind == "null", kind))
    ]
    union: Any = members[0] if members and members[0] else Any
    for member in members[1:]:
        union |= member
    return union
