"""Whether one step's result can be another step's argument."""

import types
import typing
from enum import IntEnum
from typing import Any

from prefect_skillweaver.plan.schemas import NoSuchFieldError, Shape
from prefect_skillweaver.skills.model import Schema, Skill

_MAX_DEPTH = 4
# What `arguments.conform` can convert without losing anything, or the schema check then refuses.
_CONVERSIONS = {("integer", "string"), ("number", "string"), ("number", "integer")}
_CONVERSIONS |= {("string", "integer"), ("string", "number")}


class Fit(IntEnum):
    """From worst to best."""

    NO = 0
    UNKNOWN = 1
    COERCED = 2
    YES = 3


def edge_fit(producer: Skill, path: str | None, consumer: Skill, parameter: str) -> Fit:
    """How the producer's result, or the part at a path, fits a parameter of the consumer."""
    try:
        source = Shape.of(producer.output_schema).at(path)
    except NoSuchFieldError:
        return Fit.NO
    target = Shape.of(consumer.parameters.get(parameter), consumer.input_schema)
    given = _classes(producer.output_type) if path is None else ()
    wanted = _classes(consumer.input_types.get(parameter, Any))
    if given and wanted and any(_is_a(kind, other) for kind in given for other in wanted):
        return Fit.NO if source.types == {"array"} and shape_fit(source, target) is Fit.NO else Fit.YES
    # A class with no schema, such as a DataFrame, has no JSON form to be converted through.
    if (given and not source.types and (wanted or target.types)) or (wanted and not target.types and source.types):
        return Fit.NO
    return shape_fit(source, target)


def schema_fit(
    source: Schema | None, target: Schema | None, source_root: Schema | None = None, target_root: Schema | None = None
) -> Fit:
    """How values of one JSON Schema fit another."""
    return shape_fit(Shape.of(source, source_root), Shape.of(target, target_root))


def shape_fit(source: Shape, target: Shape, depth: int = _MAX_DEPTH) -> Fit:
    given, wanted = source.types, target.types
    if not given or not wanted:
        return Fit.UNKNOWN
    fits = [_type_fit(kind, source, target, depth) for kind in given - {"null"} or given]
    return Fit.UNKNOWN if Fit.NO in fits and max(fits) > Fit.NO else min(fits)


def _type_fit(kind: str, source: Shape, target: Shape, depth: int) -> Fit:
    wanted = target.types
    if kind == "array" and kind in wanted and depth:
        inner = shape_fit(source.item, target.item, depth - 1)
        return Fit.YES if inner is Fit.UNKNOWN else inner
    if kind == "object" and kind in wanted and (fields := source.fields):
        needs = [option.schema.get("required") or [] for option in target.options() if "object" in option.types]
        return Fit.YES if any(fields.keys() >= set(names) for names in needs) else Fit.NO
    if kind in wanted or (kind == "integer" and "number" in wanted):
        return Fit.YES
    return Fit.COERCED if any((kind, other) in _CONVERSIONS for other in wanted) else Fit.NO


def _classes(hint: Any) -> tuple[type, ...]:
    """The classes that a type hint allows; none if it allows anything or cannot be told."""
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        return _classes(typing.get_args(hint)[0])
    if origin in (typing.Union, types.UnionType):
        members = [_classes(member) for member in typing.get_args(hint) if member is not type(None)]
        return sum(members, ()) if all(members) else ()
    kind = origin or hint
    unknowable = kind in (Any, object) or not isinstance(kind, type) or getattr(kind, "_is_protocol", False)
    return () if unknowable else (kind,)


def _is_a(kind: type, other: type) -> bool:
    return kind is other or (not typing.is_typeddict(other) and issubclass(kind, other))
