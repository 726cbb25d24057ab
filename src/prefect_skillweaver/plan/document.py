"""The text of a plan file, to and from plain data. What a person typed survives until a schema can judge it."""

import json
import math
import re
import uuid
from collections.abc import Iterator
from typing import Any

import yaml

MAX_DEPTH = 64
MAX_NODES = 1_000_000

_INTEGER = re.compile(r"0|-?[1-9]\d{0,99}", re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+([eE][-+]?\d{1,3})?|[eE][-+]?\d{1,3})", re.ASCII)
_WORDS: dict[str, bool | None] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}


class Numeral(float):
    """A decimal that remembers its spelling, in case the schema wants `1700000000.000100` as text."""

    text: str

    def __new__(cls, text: str) -> "Numeral":
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __getnewargs__(self) -> tuple[str]:  # type: ignore[override]
        return (self.text,)


def scalar(text: str) -> Any:
    """An unquoted word by JSON's rules, so that `00420`, `no`, `12:30` and `2024-01-02` stay text."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text) if repr(float(text)) == text else Numeral(text)
    return _WORDS.get(text, text)


def loads(text: str) -> Any:
    """YAML or JSON as plain data. Raises ValueError, with the line where there is one."""
    try:
        return json.loads(text, parse_float=scalar, parse_constant=str, object_pairs_hook=_json_object)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    except json.JSONDecodeError:
        pass
    try:
        return _Builder(yaml.parse(text, Loader=yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as cause:
        line = f"line {cause.problem_mark.line + 1}: " if cause.problem_mark else ""
        raise ValueError(f"{line}{cause.problem}{_unseen_cause(text)}") from cause
    except yaml.YAMLError as cause:
        raise ValueError(str(cause).splitlines()[0]) from cause


def _unseen_cause(text: str) -> str:
    """A fault that an editor does not show, if the text has one."""
    if found := re.search("^ *[\t\xa0]|:\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        return f" (line {line} has a tab or a no-break space in place of a plain space)"
    return ""


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} stands twice")
        mapping[key] = value
    return mapping


class _Builder:
    """Builds data from parser events, and counts what aliases expand to as it goes."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.nodes = 0

    def document(self) -> Any:
        documents = [self.node(next(self.events), 0) for e in self.events if isinstance(e, yaml.DocumentStartEvent)]
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            raise ValueError("it holds more than one YAML document")
        if documents and self.anchors:
            check_shape(documents[0])  # Aliases can nest data deeper than its text.
        return documents[0] if documents else None

    def node(self, event: Any, depth: int) -> Any:
        line, before = f"line {event.start_mark.line + 1}", self.nodes
        if depth > MAX_DEPTH:
            raise ValueError(f"{line}: it is nested more than {MAX_DEPTH} levels deep")
        value: Any
        size = 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ValueError(f"{line}: the alias *{event.anchor} has no anchor; quote text that starts with *")
            value, size = self.anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            value = scalar(event.value) if event.implicit[0] else event.value
            size += len(event.value) // 64
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(child, depth + 1) for child in self.children()]
        else:
            value = self.mapping(depth + 1)
        self.nodes += size
        if self.nodes > MAX_NODES:
            raise ValueError(f"{line}: it expands to more than {MAX_NODES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value, self.nodes - before
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self.children():
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarEvent):
                raise ValueError(f"{line}: a key must be text; quote a value that starts with {{ or [")
            if key.value in own:
                raise ValueError(f"{line}: the key {key.value!r} stands twice")
            value = self.node(next(self.events), depth)
            bases = value if isinstance(value, list) else [value]
            if key.value == "<<" and key.implicit[0] and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged = base | merged
            else:
                own[key.value] = value
        return merged | own


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, value: str) -> yaml.Node:
        # Unicode's own line breaks would be folded in any other style.
        quoted = scalar(value) is not value or re.search("[\n\x85\u2028\u2029]", value)
        return self.represent_scalar("tag:yaml.org,2002:str", value, style='"' if quoted else None)

    def numeral(self, value: Numeral) -> yaml.Node:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, value.text, (True, False)), value.text)

    def mapping(self, value: dict[str, Any]) -> yaml.Node:
        inline = any(key.startswith("$") for key in value) or ("type" in value and len(repr(value)) < 90)
        return self.represent_mapping("tag:yaml.org,2002:map", value.items(), flow_style=inline)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Numeral, _Dumper.numeral)
_Dumper.add_representer(dict, _Dumper.mapping)
_Dumper.add_representer(tuple, _Dumper.represent_list)


def dumps(data: Any, width: int = 110) -> str:
    """Plain data as YAML that `loads` reads back unchanged."""
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, width=width)


def dumps_json(data: Any, indent: int | None = None) -> str:
    """Plain data as JSON that `loads` reads back unchanged."""
    mark = uuid.uuid4().hex

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [marked(item) for item in value]
        return mark + value.text if isinstance(value, Numeral) else value

    # The json module has no way to write a number in a given spelling.
    return re.sub(f'"{mark}([^"]*)"', r"\1", json.dumps(marked(data), indent=indent, ensure_ascii=False))


def check_shape(data: Any, depth: int = 0) -> None:
    """Refuse data that is too deep, or that a plan file could not hold."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, dict):
        if not all(isinstance(key, str) for key in data):
            raise ValueError("a key must be text")
        data = list(data.values())
    if isinstance(data, list | tuple):
        for item in data:
            check_shape(item, depth + 1)
    elif not (data is None or isinstance(data, str | int | float)):
        raise ValueError(f"a {type(data).__name__} is not JSON data; pass it as a parameter of the run")
