"""A skill's parameters and result fields, in one shape."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from prefect_skillweaver.router.words import spaced, stems
from prefect_skillweaver.skills.model import Schema, Skill

SCALARS = ("string", "integer", "number", "boolean")
TYPES = (*SCALARS, "array", "object", "any")
_MAX_FIELDS = 60


@dataclass(frozen=True, eq=False)
class Slot:
    """A parameter, a field of a result, or a whole result."""

    name: str
    description: str
    type: str
    item_type: str
    choices: tuple[Any, ...]
    schema: Schema
    required: bool = False
    path: str | None = None

    @property
    def title(self) -> str:
        return spaced(self.name) or self.name

    @property
    def text(self) -> str:
        return f"{self.title}: {self.description[:120]}" if self.description else self.title

    @property
    def stems(self) -> frozenset[str]:
        return stems(self.name)

    @property
    def examples(self) -> frozenset[str]:
        """The stems of the values that its description gives as examples."""
        return stems(" ".join(re.findall(r"(?:such as|e\.g\.) ([^;.)\n]*)", self.description)))

    @property
    def is_structured(self) -> bool:
        """Whether it holds something, such as a table, that is produced rather than typed into a request."""
        return self.type == "object" or self.item_type in ("object", "array")


@lru_cache(maxsize=16_384)
def inputs(skill: Skill) -> tuple[Slot, ...]:
    return tuple(
        _slot(name, schema, skill.input_schema, skill.input_types.get(name), required=name in skill.required)
        for name, schema in skill.parameters.items()
    )


@lru_cache(maxsize=16_384)
def outputs(skill: Skill) -> tuple[Slot, ...]:
    """The whole result, then its fields."""
    root = skill.output_schema or {}
    fields = list((_plain(root, root).get("properties") or {}).items())[:_MAX_FIELDS]
    whole = _slot(skill.name, {**root, "description": skill.description}, root, skill.output_type)
    return whole, *(_slot(name, schema, root, None, path=_jmespath(name)) for name, schema in fields)


def _jmespath(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name)


def _plain(schema: Any, root: Schema) -> Schema:
    """A schema with its local reference followed, and the first branch of a union that is not null."""
    for _ in range(4):
        if not isinstance(schema, Mapping):
            return {}
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
        if "$ref" in schema:
            branches = [(root.get("$defs") or root.get("definitions") or {}).get(str(schema["$ref"]).split("/")[-1])]
        else:
            branches = schema.get("anyOf") or schema.get("oneOf") or []
        usable = [branch for branch in branches if isinstance(branch, Mapping) and branch.get("type") != "null"]
        if not usable:
            return rest
        schema = {**usable[0], **rest}
    return dict(schema)


def _type(schema: Schema) -> str:
    declared = schema.get("type")
    return next((str(t) for t in (declared if isinstance(declared, list) else [declared]) if t in TYPES), "any")


def _slot(name: str, raw: Any, root: Schema, hint: Any, *, required: bool = False, path: str | None = None) -> Slot:
    schema = _plain(raw, root)
    items = _plain(schema.get("items"), root)
    kind = _type(schema)
    if kind == "any" and hint not in (None, Any, object):
        kind = "object"  # A Python class with no JSON schema, such as a DataFrame.
    choices = tuple(choice for choice in schema.get("enum") or items.get("enum") or () if choice is not None)
    return Slot(name, str(schema.get("description") or ""), kind, _type(items), choices, schema, required, path)
