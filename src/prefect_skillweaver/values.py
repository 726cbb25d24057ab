"""The JSON form of the values that pass between skills."""

import dataclasses
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

PREVIEW_LENGTH = 400


class NoJsonFormError(ValueError):
    """The value, such as a DataFrame, has no JSON form."""


def to_json(value: Any) -> Any:
    """A value as plain JSON data. Raises NoJsonFormError if it has none."""
    try:
        _refuse_iterators(value)
        return to_jsonable_python(value, fallback=_from_numpy, by_alias=True)
    except (ValueError, TypeError, RecursionError) as cause:
        raise NoJsonFormError(f"a {type(value).__name__} has no JSON form") from cause


def _refuse_iterators(value: Any) -> None:
    """Serialising an iterator would use it up, and the next step would find it empty."""
    if value is None or isinstance(value, str | int | float):
        return
    if isinstance(value, Iterator):
        raise TypeError
    if isinstance(value, Mapping):
        value = value.values()
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = getattr(value, "__dict__", {}).values()
    elif not isinstance(value, list | tuple):
        return
    for item in value:
        _refuse_iterators(item)


def _from_numpy(value: Any) -> Any:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return value.item()
    raise TypeError


def to_display(value: Any) -> Any:
    """A value's JSON form, or its type and a preview if it has none."""
    try:
        return to_json(value)
    except NoJsonFormError:
        if isinstance(value, dict):
            return {str(key): to_display(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [to_display(item) for item in value]
        return {"$type": type(value).__name__, "preview": shorten(repr(value))}


def canonical(value: Any) -> str:
    """One text for equal values: keys are sorted, and `1`, `"1"` and `true` stay distinct."""
    return json.dumps(to_json(value), sort_keys=True, separators=(",", ":"))


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    shown = to_display(value)
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


def shorten(text: str, length: int = PREVIEW_LENGTH) -> str:
    """Text cut to a length; a cut says how much is left out."""
    return text if len(text) <= length else f"{text[:length]}… ({len(text) - length:,} more characters)"
