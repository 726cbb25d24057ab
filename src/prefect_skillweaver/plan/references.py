"""References inside a step's arguments: one parser and one resolver, for the checker and the runtime."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import jmespath
from dateutil.relativedelta import relativedelta
from jmespath.exceptions import JMESPathError

from prefect_skillweaver.errors import ResolutionError
from prefect_skillweaver.values import NoJsonFormError, as_text, shorten, to_json

_SLOT = re.compile(r"\{(\d{1,4})\}")
_DATE_UNITS = {"years", "months", "weeks", "days", "hours", "minutes", "month", "day", "weekday", "hour", "minute"}


@dataclass(frozen=True)
class ParamRef:
    """`{$param: name}`"""

    name: str


@dataclass(frozen=True)
class StepRef:
    """`{$step: id, $path: jmespath}`"""

    step: str
    path: str | None = None


@dataclass(frozen=True)
class ItemRef:
    """`{$item: jmespath}`; an empty path, or `@`, is the whole item."""

    path: str | None = None


@dataclass(frozen=True)
class Template:
    """`{$template: "text {0}", $refs: [...]}`"""

    text: str
    refs: tuple[Any, ...]


@dataclass(frozen=True)
class RelativeDate:
    """`{$date: {days: -1}, $format: "%Y-%m-%d"}`: plural units shift the run's clock, and singular ones set it."""

    shift: Mapping[str, int]
    format: str = "%Y-%m-%d"


@dataclass(frozen=True)
class Verbatim:
    """`{$literal: value}`: a value that is not searched for references."""

    value: Any


Reference = ParamRef | StepRef | ItemRef | Template | RelativeDate | Verbatim

_COMPANIONS = {
    "$param": set(),
    "$step": {"$path"},
    "$item": set(),
    "$template": {"$refs"},
    "$date": {"$format"},
    "$literal": set[str](),
}


def parse(value: Any) -> Reference | None:
    """The reference that a value is, if it is one. Raises ValueError for a malformed one."""
    if not isinstance(value, dict):
        return None
    kind = next((key for key in _COMPANIONS if key in value), None)
    if kind is None:
        if stray := value.keys() & {"$path", "$refs"}:
            raise ValueError(f"{stray.pop()} needs a $step or $template beside it")
        return None
    if extra := value.keys() - {kind} - _COMPANIONS[kind]:
        raise ValueError(f"a {kind} reference cannot have the key {sorted(map(str, extra))[0]}")
    match value:
        case {"$param": str(name)}:
            return ParamRef(name)
        case {"$step": str(step)}:
            return StepRef(step, _path(value.get("$path")))
        case {"$item": path}:
            return ItemRef(_path(path))
        case {"$template": str(text)} if isinstance(refs := value.get("$refs", []), list):
            if any(int(slot) >= len(refs) for slot in _SLOT.findall(text)):
                raise ValueError(f"the template {shorten(text, 60)!r} has a slot with no entry in $refs")
            return Template(text, tuple(refs))
        case {"$date": dict(shift)} if isinstance(form := value.get("$format", RelativeDate.format), str):
            if not shift.keys() <= _DATE_UNITS or not all(type(amount) is int for amount in shift.values()):
                raise ValueError(f"$date takes whole numbers for {', '.join(sorted(_DATE_UNITS))}")
            return RelativeDate(shift, form)
        case {"$literal": literal}:
            return Verbatim(literal)
    raise ValueError(f"the {kind} reference has a value of the wrong type")


def _path(path: Any) -> str | None:
    if path is None or path in ("", "@"):
        return None
    if not isinstance(path, str):
        raise ValueError("a path must be text; put it in quotes")
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError) as cause:
        raise ValueError(f'{shorten(path, 60)!r} is not valid JMESPath; quote odd field names with "') from cause
    return path


def references(value: Any) -> Iterator[Reference]:
    """Every reference in a value, at any depth."""
    reference = parse(value)
    if reference is not None:
        yield reference
        if isinstance(reference, Template):
            yield from references(list(reference.refs))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


@dataclass(frozen=True)
class Bindings:
    """What references resolve against."""

    parameters: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Any] = field(default_factory=dict)
    clock: datetime = field(default_factory=lambda: datetime.now().astimezone())
    item: Any = None
    json_form: Callable[[Any], Any] = to_json
    """A run passes a caching form of this, so that many paths into one large result convert it once."""


def resolve(value: Any, bindings: Bindings) -> Any:
    """A value with its references filled in. What is filled in is never searched for more."""
    match parse(value):
        case ParamRef(name):
            return bindings.parameters[name]
        case StepRef(step, path):
            return _follow(path, bindings.results[step], f"the result of {step}", bindings.json_form)
        case ItemRef(path):
            return _follow(path, bindings.item, "the item", to_json)
        case Template(text, refs):
            parts = [_spell(resolve(reference, bindings)) for reference in refs]
            return _SLOT.sub(lambda slot: parts[int(slot[1])], text)
        case RelativeDate(shift, form):
            try:
                return (bindings.clock + relativedelta(None, None, **shift)).strftime(form)
            except (ValueError, OverflowError, IndexError) as cause:
                raise ResolutionError(f"The date {dict(shift)} does not exist: {cause}. Correct $date.") from cause
        case Verbatim(literal):
            return literal
    if isinstance(value, dict):
        return {key: resolve(item, bindings) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, bindings) for item in value]
    return value


def _spell(value: Any) -> str:
    try:
        return as_text(to_json(value))
    except NoJsonFormError as cause:
        raise ResolutionError(f"A template cannot be filled: {cause}. Pass the value whole instead.") from cause


def _follow(path: str | None, value: Any, what: str, json_form: Callable[[Any], Any]) -> Any:
    if path is None:
        return value
    try:
        data = json_form(value)
        found = jmespath.search(path, data)
    # jmespath lets Python's own errors out for a slice with step 0, and for text that is compared with a number.
    except (ValueError, TypeError) as cause:
        raise ResolutionError(f"The path {path!r} cannot be applied to {what}: {shorten(str(cause))}.") from cause
    if (found is None or found == []) and (gap := _gap(jmespath.compile(path).parsed, data)):
        raise ResolutionError(f"The path {path!r} finds nothing in {what}: {gap}. Correct the path.")
    return found


def _gap(node: Mapping[str, Any], data: Any) -> str | None:
    """Why a path found nothing. A field that is there and null, or a list that is empty, is no gap."""
    kind, children = node["type"], node["children"]
    if kind == "field":
        return None if isinstance(data, dict) and node["value"] in data else _describe(data)
    if kind == "index":
        return None if isinstance(data, list) and -len(data) <= node["value"] < len(data) else _describe(data)
    if kind in ("subexpression", "index_expression", "pipe"):
        for child in children:
            if gap := _gap(child, data):
                return gap
            data = _visit(child, data)
    elif kind in ("projection", "filter_projection", "flatten"):
        items = _visit(children[0], data)
        if not isinstance(items, list):
            return _gap(children[0], data) or _describe(items)
        # A field that no item has is a misspelling, and must not pass for an empty selection.
        for wanted in (leaf for child in children[1:] for leaf in _leading_fields(child)):
            if items and all(_gap(wanted, item) for item in items):
                return f"no item has {wanted['value']!r}; of the first, {_describe(items[0])}"
    return None


def _leading_fields(node: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if node["type"] == "field":
        yield node
    elif node["type"] == "subexpression":
        yield from _leading_fields(node["children"][0])
    elif node["type"] in ("comparator", "and_expression"):
        for child in node["children"]:
            yield from _leading_fields(child)


def _visit(node: Any, data: Any) -> Any:
    return jmespath.visitor.TreeInterpreter().visit(node, data)


def _describe(data: Any) -> str:
    if isinstance(data, dict):
        return f"the fields there are {shorten(', '.join(data), 300) or 'none'}"
    if isinstance(data, list):
        return f"it is a list of {len(data)} items"
    return "it is null" if data is None else f"it is {'text' if isinstance(data, str) else 'a single value'}"
