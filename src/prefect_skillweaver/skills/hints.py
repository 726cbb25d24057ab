"""Type hints: their JSON Schemas, and fitting values to them."""

import operator
import types
import typing
from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from typing import Any

import typing_extensions
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

from prefect_skillweaver.values import NoJsonFormError, to_json

PYTHON_TYPE = "x-python-type"
"""The keyword that marks, and names, a type with no JSON form, such as a DataFrame."""

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {PYTHON_TYPE: getattr(schema.get("cls"), "__name__", "object")}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """An annotation as a type. One that names something only a type checker sees counts as Any."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["value"]
    except Exception:  # An annotation is an arbitrary expression.
        return Any


def schemas_of(hints: Mapping[str, Any], mode: JsonSchemaMode) -> tuple[dict[str, JsonSchemaValue], JsonSchemaValue]:
    """The schema of each hint, and the `$defs` entry, if any, that they share."""
    adapters = [(name, mode, _adapter(hint)) for name, hint in hints.items()]
    wrapped, shared = TypeAdapter.json_schemas(adapters, schema_generator=_Generator)
    schemas = {}
    for (name, _), wrapper in wrapped.items():
        schema = dict(wrapper["prefixItems"][0])
        if reference := schema.pop("$ref", None):
            schema = shared["$defs"][reference.rpartition("/")[2]] | schema
        schemas[name] = schema
    return schemas, shared if "'$ref'" in repr(schemas) else {}


def fit(value: Any, hint: Any) -> Any:
    """A value as the hinted type: the very same object if it already is one. Raises if it cannot be."""
    if _is_list_of(value, hint):
        return value
    adapter = _adapter(hint)
    try:
        (fitted,) = adapter.validate_python((value,))
    except ValidationError as refusal:
        try:  # A Path for a str, or one model for another with the same fields.
            (fitted,) = adapter.validate_python((to_json(value),))
        except (NoJsonFormError, ValidationError):
            raise refusal from None
    if _already_fits(value, fitted):
        return value
    if hasattr(value, "columns") and isinstance(fitted, list | tuple | set | frozenset):
        raise TypeError("a table read as a list would give only the names of its columns")
    return fitted


def _is_list_of(value: Any, hint: Any) -> bool:
    """Whether a list plainly fits. Pydantic would copy each of its records to say so."""
    if not (type(value) is list and (typing.get_origin(hint) or hint) is list):
        return False
    (item,) = typing.get_args(hint) or (Any,)
    if item is Any:
        return True
    if typing.get_origin(item) is dict and typing.get_args(item) in ((), (Any, Any), (str, Any)):
        keyed_by_text = typing.get_args(item)[:1] == (str,)
        return {*map(type, value)} <= {dict} and (not keyed_by_text or {*map(type, set().union(*value))} <= {str})
    return isinstance(item, type) and {*map(type, value)} <= {item}


def _already_fits(value: Any, fitted: Any) -> bool:
    """Whether validation only copied the value, or wrapped it to validate it lazily."""
    if value is fitted or isinstance(fitted, Iterator):
        return True
    if not isinstance(value, type(fitted)):
        return False
    if isinstance(fitted, dict):
        return all(key in value and _already_fits(value[key], item) for key, item in fitted.items())
    if isinstance(fitted, list | tuple):
        return len(value) == len(fitted) and all(map(_already_fits, value, fitted))
    return isinstance(fitted, str | bytes | int | float | set | frozenset) and bool(value == fitted)


def _adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return _build_adapter(hint, repr(hint))
    except TypeError:  # The hint cannot be hashed.
        return _build_adapter.__wrapped__(hint, "")


@lru_cache(maxsize=4096)
def _build_adapter(hint: Any, spelling: str) -> TypeAdapter[Any]:
    """An adapter for `tuple[hint]`, since a bare dataclass or model would refuse the config.

    `spelling` keeps apart in the cache unions that are equal but coerce in another order.
    """
    try:
        wrapped: Any = types.GenericAlias(tuple, (_portable(hint),))
        adapter: TypeAdapter[Any] = TypeAdapter(wrapped, config=_CONFIG)
        adapter.rebuild()
    except Exception:  # A hint that pydantic cannot model is left unchecked, as Python itself leaves it.
        return TypeAdapter(tuple[Any])
    return adapter


def _portable(hint: Any) -> Any:
    """The hint with each `typing.TypedDict` remade as the kind that pydantic accepts on Python 3.11."""
    if typing.is_typeddict(hint):
        fields = {
            name: (typing.Required if name in hint.__required_keys__ else typing.NotRequired)[_portable(field)]
            for name, field in typing.get_type_hints(hint).items()
        }
        return typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
    arguments = typing.get_args(hint)
    remade = tuple(map(_portable, arguments))
    if all(map(operator.is_, arguments, remade)):
        return hint
    origin = typing.get_origin(hint)
    return reduce(operator.or_, remade) if origin is types.UnionType else origin[remade]
