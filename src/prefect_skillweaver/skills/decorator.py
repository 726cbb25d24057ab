"""`@skill`: what an owner says of a Python function."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

from pydantic import ValidationError

from prefect_skillweaver.config.skills import Policy
from prefect_skillweaver.errors import ConfigError
from prefect_skillweaver.files import faults

Target = TypeVar("Target", bound=Callable[..., Any])

_ATTRIBUTE = "__skillweaver__"


class Options(TypedDict, total=False):
    """The keys of `@skill(...)`."""

    read_only: bool
    max_age: float
    idempotent: bool
    requires: Sequence[str]
    resources: Sequence[str]
    concurrency: int
    rate: float
    cost: float
    validator: Callable[[Mapping[str, Any], Any], bool | Awaitable[bool]]
    predict: Callable[[Any], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Declaration:
    policy: Policy = field(default_factory=Policy)
    validator: Callable[..., Any] | None = None
    predict: Callable[..., Any] | None = None


@overload
def skill(target: Target, /, **options: Unpack[Options]) -> Target: ...
@overload
def skill(**options: Unpack[Options]) -> Callable[[Target], Target]: ...
def skill(target: Any = None, /, **options: Unpack[Options]) -> Any:
    """Say how a function or Prefect task may be run. It stays callable as it was; use it above or below `@task`."""
    validator, predict = options.pop("validator", None), options.pop("predict", None)
    if not all(given is None or callable(given) for given in (target, validator, predict)):
        raise ConfigError("@skill takes only keywords, and its validator and predict must be functions.")
    try:
        declaration = Declaration(Policy.model_validate(options), validator, predict)
    except ValidationError as cause:
        raise ConfigError(f"@skill has a bad setting. {faults(cause)}. Correct or remove it.") from None

    def declare(target: Target) -> Target:
        if inspect.ismethod(target):  # A bound method takes no attributes.
            target = cast(Target, functools.update_wrapper(functools.partial(target), target))
        setattr(target, _ATTRIBUTE, declaration)
        return target

    return declare if target is None else declare(target)


def declaration_of(target: object) -> Declaration | None:
    """What `@skill` said of a function or task. A task copies the attributes of its function."""
    found = getattr(target, _ATTRIBUTE, None)
    return found if isinstance(found, Declaration) else None
