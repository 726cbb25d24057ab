"""Schemas that servers can hold an answer to.

vLLM refuses `uniqueItems`, `contains`, an empty `enum` and unknown formats; llama.cpp refuses most patterns; both
ignore `allOf`, `not` and `if`. So a schema is sent with only what they share, and the answer is checked against it all.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.model import Schema

NESTING = 6
_MAX_COUNT = 200
"""Each allowed repeat is a rule of the grammar, so larger bounds are left to the check."""


def record(properties: Mapping[str, Schema], optional: Collection[str] = ()) -> Schema:
    """An object with these properties and no others."""
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": dict(properties), "required": required, "additionalProperties": False}


def either(options: Iterable[Schema]) -> Schema:
    first, *others = options
    return {"anyOf": [first, *others]} if others else first


def some(item: Schema, most: int) -> Schema:
    """A list of one item or more."""
    return {"type": "array", "items": item, "minItems": 1, "maxItems": most}


def text(longest: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": longest}


def simplified(shape: Shape, nesting: int = NESTING) -> Schema:
    """A schema that admits all that this one does, and has no references."""
    options = [_plain(option, kind, nesting) for option in shape.options() for kind in _kinds(option)]
    return either(options) if options and all(options) else {}


def _kinds(shape: Shape) -> list[str | None]:
    if shape.schema.get("enum") or "const" in shape.schema:
        return [None]
    return [*sorted(shape.types)] or ["object" if shape.fields else None]


def _plain(shape: Shape, kind: str | None, nesting: int) -> Schema:
    schema = shape.schema
    if kind is None:
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        return {"enum": list(choices)} if choices else {}
    if kind == "object" and nesting and shape.fields:
        fields = {name: simplified(field, nesting - 1) for name, field in shape.fields.items()}
        return record(fields, optional=fields.keys() - set(schema.get("required") or ()))
    plain: dict[str, Any] = {"type": kind}
    if kind == "array":
        plain["items"] = simplified(shape.item, nesting - 1) if nesting else {}
    bounds = {"array": ("minItems", "maxItems"), "string": ("minLength", "maxLength")}.get(kind, ())
    return plain | {key: schema[key] for key in bounds if type(schema.get(key)) is int and schema[key] <= _MAX_COUNT}
