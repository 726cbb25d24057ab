"""Reading JSON Schemas: their alternatives, their types, and what a path into a value would find."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import jmespath

from prefect_skillweaver.skills.model import Schema

_MAX_HOPS = 8
_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    tuple: "array",
    dict: "object",
    type(None): "null",
}


class NoSuchFieldError(LookupError):
    """A path names a field that the schema does not list."""

    def __init__(self, name: str, fields: list[str]) -> None:
        super().__init__(name, fields)
        self.name, self.fields = name, fields


def json_type(value: Any) -> str | None:
    return next((name for kind, name in _JSON_TYPES.items() if isinstance(value, kind)), None)


@dataclass(frozen=True, eq=False)
class Shape:
    """A schema, with the document that its local `$ref`s point into. An empty one says nothing."""

    schema: Schema
    root: Schema

    @classmethod
    def of(cls, schema: Any, root: Schema | None = None) -> "Shape":
        schema = schema if isinstance(schema, Mapping) else {}
        return cls(schema, schema if root is None else root)

    def options(self, hops: int = _MAX_HOPS) -> Iterator["Shape"]:
        """The plain alternatives, through `$ref`, `anyOf` and `oneOf`. Nothing is fetched."""
        schema = self.schema
        choices = schema.get("anyOf") or schema.get("oneOf")
        if "$ref" in schema:
            choices = [self._pointed_at(str(schema["$ref"]))]
        elif "type" in schema:
            choices = None
        elif isinstance(schema.get("allOf"), list) and len(schema["allOf"]) == 1:
            choices = schema["allOf"]
        if not isinstance(choices, list):
            yield self
        elif not hops:
            yield Shape.of({})
        else:
            for choice in choices:
                yield from Shape.of(choice, self.root).options(hops - 1)

    def _pointed_at(self, pointer: str) -> Any:
        node: Any = self.root if pointer.startswith("#") else None
        for part in pointer.split("/")[1:]:
            key = unquote(part).replace("~1", "/").replace("~0", "~")
            node = dict(enumerate(node)).get(int(key)) if isinstance(node, list) and key.isdigit() else _get(node, key)
        return node

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types that it allows; none if it does not say."""
        found: set[str] = set()
        for option in self.options():
            schema = option.schema
            listed = schema.get("enum")
            values = listed if isinstance(listed, list) else [schema["const"]] if "const" in schema else []
            named = schema.get("type") or [json_type(value) for value in values]
            names = {name for name in (named if isinstance(named, list) else [named]) if name in _JSON_TYPES.values()}
            if not names:
                return frozenset()
            found |= names
        return frozenset(found)

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        return {
            name: Shape.of(schema, self.root)
            for option in self.options()
            if isinstance(properties := option.schema.get("properties"), Mapping)
            for name, schema in properties.items()
        }

    @cached_property
    def item(self) -> "Shape":
        lists = [option for option in self.options() if "items" in option.schema]
        return Shape.of(lists[0].schema["items"] if len(lists) == 1 else {}, self.root)

    def describe(self) -> str:
        return " or ".join(sorted(self.types)) or "anything"

    def at(self, path: str | None) -> "Shape":
        """The shape of what a JMESPath finds. Raises NoSuchFieldError where it surely finds nothing."""
        return self if path is None else self._visit(jmespath.compile(path).parsed)

    def _visit(self, node: Mapping[str, Any]) -> "Shape":
        kind, children = node["type"], node["children"]
        if kind in ("identity", "current", "slice"):
            return self
        if kind == "field":
            return self._field(node["value"])
        if kind == "index":
            return self.item
        if kind in ("subexpression", "index_expression", "pipe"):
            shape = self
            for child in children:
                shape = shape._visit(child)
            return shape
        if kind == "flatten":
            shape = self._visit(children[0])
            return shape.item if shape.item.types == {"array"} else shape
        if kind in ("projection", "filter_projection"):
            item = self._visit(children[0]).item._visit(children[1])
            return Shape({"type": "array", "items": item.schema}, item.root)
        return Shape.of({})

    def _field(self, name: str) -> "Shape":
        fields = self.fields
        if name in fields:
            return fields[name]
        is_open = any(option.schema.get("additionalProperties") for option in self.options())
        if self.types and ("object" not in self.types or (fields and not is_open)):
            raise NoSuchFieldError(name, list(fields))
        return Shape.of({})


def _get(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, Mapping) else None
