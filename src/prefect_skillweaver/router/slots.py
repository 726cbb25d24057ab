"""A skill's parameters and result fields, in one shape."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from prefect_skillweaver.router.lexicon import Bag, bag
from prefect_skillweaver.router.network import Array
from prefect_skillweaver.router.words import spaced, stems, unit
from prefect_skillweaver.skills.model import Schema, Skill

SCALARS = ("string", "integer", "number", "boolean")
TYPES = (*SCALARS, "array", "object", "any")
MAX_SLOTS, _MAX_CHOICES, _MAX_DEPTH = 60, 200, 2
_CONTENTS = stems("content text body message data input log document comment description note report")
_FORMS = {
    "zone": r"^(\w+ )*(time ?zone|tz)\||\biana\b",
    "url": r"^(\w+ )*(url|uri|link)s?\|",
    "email": r"^(\w+ )*e ?mail( address)?\|",
    "path": r"^(\w+ )*(path|file|filename|file name|dir|directory|folder)s?\||\|the (\w+ )?(path|file)\b",
    "clock": r"^(\w+ )*time\|.*(24|hh:mm)",
    "date": r"^(\w+ )*(date|timestamp|datetime|since|until|day|deadline)\b.*\||yyyy|\|.*\bdate\b",
}
FORMS = (*_FORMS, "")


@dataclass(frozen=True, eq=False)
class Slot:
    """A parameter, a field of one, a field of a result, or a whole result."""

    name: str
    description: str
    type: str
    item_type: str
    schema: Schema
    choices: tuple[Any, ...] = ()
    required: bool = False
    parent: "Slot | None" = None
    """The object, or the list of objects, that it is a field of."""

    @cached_property
    def path(self) -> str | None:
        """The JMESPath of a result's field. Through a list, it leads to the first item."""
        if self.parent is None:
            return None
        return f"{self.parent.path or ''}{'[0]' * (self.parent.type == 'array')}.{step_into(self.name)}".lstrip(".")

    @cached_property
    def key(self) -> str:
        return f"{self.parent.key}.{self.name}" if self.parent else self.name

    @cached_property
    def title(self) -> str:
        return spaced(self.name) or self.name

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems(self.name)

    @cached_property
    def named(self) -> Bag:
        return bag(self.name)

    @cached_property
    def described(self) -> Bag:
        """The words of its description, short of any examples."""
        return bag(re.split(r"such as|e\.g\b|for example", self.description[:300])[0] or self.name, 14)

    @cached_property
    def vector(self) -> Array:
        return unit(self.named.centre + self.described.centre)

    @cached_property
    def about(self) -> str:
        return f"{self.title}|{self.description[:600]} {self.schema.get('format', '')}".lower()

    @cached_property
    def form(self) -> str:
        """The kind of text that it holds, where its name or description tells."""
        return next((form for form, pattern in _FORMS.items() if re.search(pattern, self.about[:300])), "")

    @cached_property
    def examples(self) -> frozenset[str]:
        """The stems of the values that its description gives as examples."""
        return stems(" ".join(re.findall(r"(?:such as|e\.g\.,?|like) ([^;)\n]*)|$", self.description[:600])))

    @cached_property
    def suggestions(self) -> tuple[str, ...]:
        """The single words that its description quotes, which often stand for an enum."""
        return tuple(dict.fromkeys(re.findall(r"['\"`]([a-zA-Z]{2,20})['\"`]", self.description[:600])))

    @property
    def is_structured(self) -> bool:
        """Whether it holds something, such as a table, that is produced rather than typed into a request."""
        return self.type == "object" or self.item_type in ("object", "array")

    @property
    def is_content(self) -> bool:
        """Whether any result, as it is or as text, could go in it."""
        return self.is_structured or self.type == "any" or (self.type == "string" and bool(self.stems & _CONTENTS))

    @property
    def needs_value(self) -> bool:
        return self.required and "default" not in self.schema


@lru_cache(maxsize=16_384)
def inputs(skill: Skill) -> tuple[Slot, ...]:
    """Its parameters, each followed by its fields. Past the limit, only the required ones."""
    root, slots = skill.input_schema, []
    for name, schema in skill.parameters.items():
        slot = _slot(name, schema, root, skill.input_types.get(name), required=name in skill.required)
        # The fields of one branch of a union, such as a chart or a table, say nothing of the others.
        branches = [branch for branch in schema.get("anyOf") or schema.get("oneOf") or () if branch != {"type": "null"}]
        slots += [slot, *_fields(slot, root, 0 if branches[1:] else _MAX_DEPTH)]
    return tuple(slot for at, slot in enumerate(slots) if at < MAX_SLOTS or (slot.required and not slot.parent))


@lru_cache(maxsize=16_384)
def outputs(skill: Skill) -> tuple[Slot, ...]:
    """The whole result, then its fields."""
    root = skill.output_schema or {}
    whole = _slot(skill.name, {**root, "description": skill.description}, root, skill.output_type)
    return whole, *islice(_fields(whole, root, _MAX_DEPTH), MAX_SLOTS)


def step_into(name: str) -> str:
    """A field's name as JMESPath."""
    return name if name.isascii() and name.isidentifier() else json.dumps(name)


def _fields(slot: Slot, root: Schema, depth: int) -> Iterator[Slot]:
    holder = _plain(slot.schema.get("items"), root) if slot.type == "array" else slot.schema
    properties, required = holder.get("properties"), holder.get("required")
    for name, schema in list(properties.items())[:MAX_SLOTS] if depth and isinstance(properties, Mapping) else ():
        field = replace(_slot(name, schema, root, None, isinstance(required, list) and name in required), parent=slot)
        yield field
        yield from _fields(field, root, depth - 1)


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


def _slot(name: str, raw: Any, root: Schema, hint: Any, required: bool = False) -> Slot:
    schema = _plain(raw, root)
    items = _plain(schema.get("items"), root)
    kind = _type(schema)
    if kind == "any" and hint not in (None, Any, object):
        kind = "object"  # A Python class with no JSON schema, such as a DataFrame.
    listed = (schema.get("enum") or items.get("enum") or ())[:_MAX_CHOICES]
    choices = tuple(choice for choice in listed if isinstance(choice, str | int | float))
    return Slot(name, str(schema.get("description") or ""), kind, _type(items), schema, choices, required)
