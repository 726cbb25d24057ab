"""Calling a Python skill in this process."""

import asyncio
import contextvars
import inspect
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from prefect_skillweaver.errors import NotSentError, SkillFailedError
from prefect_skillweaver.files import faults
from prefect_skillweaver.skills.hints import fit
from prefect_skillweaver.skills.limits import Lease
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten


def coerce(skill: Skill, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as the types that the function declares."""
    if missing := [name for name in skill.required if name not in arguments]:
        raise NotSentError(f"{skill.id} needs a value for {', '.join(missing)}. Add it to the step's arguments.")
    parameters = skill.parameters
    unknown = [name for name in arguments if name not in parameters]
    if unknown and skill.input_schema.get("additionalProperties") is False:
        raise NotSentError(f"{skill.id} takes no {', '.join(unknown)}. It takes: {', '.join(parameters) or 'nothing'}.")
    fitted = _field_defaults(skill, arguments) | dict(arguments)
    for name, value in arguments.items():
        hint = skill.input_types.get(name, Any)
        # `limit: int = None` is common, and means that None is allowed.
        if hint is Any or (value is None and parameters.get(name, {}).get("default", ...) is None):
            continue
        try:
            fitted[name] = fit(value, hint)
        except Exception as cause:  # The validators of a user's model may raise anything.
            reason = faults(cause).removeprefix("0").lstrip(".: ") if isinstance(cause, ValidationError) else str(cause)
            raise NotSentError(
                f"{skill.id} cannot take this {type(value).__name__} for {name}: {shorten(reason)}. Correct it."
            ) from None
    return fitted


def _field_defaults(skill: Skill, given: Mapping[str, Any]) -> dict[str, Any]:
    """Left to itself, a function whose default is a `Field(...)` would get that object."""
    return {
        name: note.get_default(call_default_factory=True, validated_data=dict(given))
        for name, hint in skill.input_types.items()
        for note in getattr(hint, "__metadata__", ())[-1:]
        if name not in given and isinstance(note, FieldInfo) and not note.is_required()
    }


def needs_thread(function: Callable[..., Any]) -> bool:
    return not (inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function))


async def invoke(skill: Skill, arguments: Mapping[str, Any], lease: Lease) -> Any:
    """Call a skill's function. What a generator yields is gathered, so that its work is done within the call."""
    function = skill.function
    assert function is not None

    def call() -> Any:
        with failures_of(skill):
            result = _apply(function, arguments)
            return list(result) if inspect.isgenerator(result) else result

    if needs_thread(function):
        running = _in_thread(call, skill)
        lease.keep_until(running)
        result = await asyncio.wrap_future(running)
    else:
        result = call()
    with failures_of(skill):
        if inspect.iscoroutine(result):
            return await result
        return [item async for item in result] if inspect.isasyncgen(result) else result


@contextmanager
def failures_of(skill: Skill) -> Iterator[None]:
    """Report whatever a skill raises as its failure. One that calls `sys.exit` must not end the run's process."""
    try:
        yield
    except (Exception, SystemExit) as cause:
        reason = f"{type(cause).__name__}: {shorten(str(cause), 2000)}".removesuffix(": ")
        raise SkillFailedError(f"{skill.id} raised {reason}{_place(skill, cause)}") from cause


def _place(skill: Skill, error: BaseException) -> str:
    """The last line of the skill's own file that was running."""
    file = getattr(getattr(skill.function and inspect.unwrap(skill.function), "__code__", None), "co_filename", "")
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    return f" ({Path(file).name}, line {lines[-1]})" if lines else ""


def _apply(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    keywords = dict(arguments)
    positional = [
        keywords.pop(name, parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.POSITIONAL_ONLY
    ]
    return function(*positional, **keywords)


def _in_thread(call: Callable[[], Any], skill: Skill) -> Future[Any]:
    """A daemon thread a call. Python waits at exit for a pool's threads, so a hung skill would defeat Ctrl-C."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name=skill.id, daemon=True).start()
    return future
