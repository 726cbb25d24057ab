"""When two calls are the same call."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import canonical, to_json


@dataclass(frozen=True, eq=False)
class Call:
    """A skill and its arguments."""

    skill: Skill
    arguments: Mapping[str, Any]
    key: str
    """Equal for equal canonical arguments. It is a digest, so that it can be stored."""

    @classmethod
    def of(cls, skill: Skill, arguments: Mapping[str, Any]) -> "Call":
        """Raises NoJsonFormError if an argument has no JSON form."""
        return cls(skill, arguments, digest(skill.id, canonical(with_defaults(skill, arguments))))


def with_defaults(skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: schema["default"] for name, schema in skill.parameters.items() if "default" in schema}
    return defaults | dict(arguments)


def without_defaults(skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON form of the arguments that differ from their defaults. Raises NoJsonFormError."""
    defaults = with_defaults(skill, {})
    plain = to_json(dict(arguments))
    return {name: value for name, value in plain.items() if not identical(value, defaults.get(name, ...))}


def digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def identical(one: Any, other: Any) -> bool:
    """Equal in type and value at every depth.

    Equal JSON forms are not enough for a Python skill: they hide a secret's value, a private attribute, and the
    difference between a date and its text.
    """
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(identical(value, other[key]) for key, value in one.items())
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(identical, one, other))
    return bool(one == other) and _identical_fields(one, other)


def _identical_fields(one: Any, other: Any) -> bool:
    """Models and dataclasses compare their fields with `==`, for which `1` is `True`."""
    has_fields = hasattr(one, "__dataclass_fields__") or hasattr(one, "__pydantic_fields__")
    return not has_fields or identical(getattr(one, "__dict__", None), getattr(other, "__dict__", None))
