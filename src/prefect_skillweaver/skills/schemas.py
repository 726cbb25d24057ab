"""Vetting the JSON Schemas that others wrote, so that a bad one costs only its own skill."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from prefect_skillweaver.skills.model import Problem, Schema, Skill

DEPTH_LIMIT = 40

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_SHAPES: dict[str, type] = {
    **dict.fromkeys(_HOLD_NAMED_SCHEMAS, dict),
    **dict.fromkeys(("enum", "anyOf", "oneOf", "allOf", "prefixItems"), list),
    "$ref": str,
}


def vetted(skill: Skill, label: str) -> Iterator[Skill | Problem]:
    """The skill, unless its input schema is unusable. An unusable output schema is dropped."""
    if fault := schema_fault(skill.input_schema):
        yield Problem(label, f"{skill.id} is skipped: its input schema {fault}. Correct the schema at its source.")
    elif skill.output_schema and (fault := schema_fault(skill.output_schema)):
        yield Problem(label, f"The results of {skill.id} go unchecked: its output schema {fault}.")
        yield replace(skill, output_schema=None)
    else:
        yield skill


def schema_fault(root: Schema) -> str | None:
    """Why a schema cannot be used. The meta-schema would say, but takes a millisecond a tool and is too strict."""
    required = root.get("required", [])
    if not isinstance(required, list) or not all(isinstance(name, str) for name in required):
        return "has a `required` that is not a list of names"
    pending: list[tuple[Any, int]] = [(root, 0)]
    while pending:
        schema, depth = pending.pop()
        if depth > DEPTH_LIMIT:
            return f"is nested more than {DEPTH_LIMIT} deep"
        if not isinstance(schema, dict):
            continue
        for keyword, value in schema.items():
            if fault := _keyword_fault(keyword, value, root):
                return fault
            if keyword in _HOLD_NAMED_SCHEMAS:
                pending += [(child, depth + 1) for child in value.values()]
            elif keyword in _HOLD_SCHEMAS:
                pending += [(child, depth + 1) for child in (value if isinstance(value, list) else [value])]
    return None


def _keyword_fault(keyword: str, value: Any, root: Schema) -> str | None:
    if not isinstance(value, _SHAPES.get(keyword, object)):
        return f"has a malformed `{keyword}`"
    if keyword == "type" and not all(name in _TYPES for name in (value if isinstance(value, list) else [value])):
        return f"has the unknown type {value!r}"
    return _reference_fault(value, root) if keyword == "$ref" else None


def _reference_fault(reference: Any, root: Schema) -> str | None:
    seen = set()
    while isinstance(reference, str):
        if reference != "#" and not reference.startswith("#/"):
            return f"refers to {reference}, which is not a path within it and is never fetched"
        if reference in seen:
            return f"has a circle of references at {reference}"
        seen.add(reference)
        target: Any = root
        try:
            for part in unquote(reference).split("/")[1:]:
                target = target[int(part) if isinstance(target, list) else part.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return f"refers to {reference}, which it does not hold"
        reference = target.get("$ref") if isinstance(target, Mapping) else None
    return None
