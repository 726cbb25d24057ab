"""What a plan records of its skills, and how today's skills differ from that."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.plan.model import Plan, Recorded
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import canonical


def with_schemas(plan: Plan, library: Library) -> Plan:
    """The plan, recording its skills as they are now."""
    schemas = {}
    for step in plan.steps:
        with suppress(LibraryError):
            schemas[step.skill] = record(library.get(step.skill))
    return plan.model_copy(update={"schemas": schemas})


def record(skill: Skill) -> Recorded:
    """The parts of a skill that a plan relies on. Rewording it changes none of them."""
    inputs = {
        name: {"type": shape.describe()} | ({"required": True} if name in skill.required else _default(shape))
        for name, shape in Shape.of(skill.input_schema).fields.items()
    }
    result = Shape.of(skill.output_schema)
    fields = {name: shape.describe() for name, shape in (result.fields or result.item.fields).items()}
    output = {"type": result.describe()} | ({"fields": fields} if fields else {}) if result.types else None
    return Recorded(read_only=skill.policy.read_only, input=inputs, output=output)


def _default(shape: Shape) -> dict[str, Any]:
    """A default of text is kept as a digest: it may be a key or a local path, and plans are shared."""
    default = shape.schema.get("default")
    if default is None:
        return {}
    if isinstance(default, bool | int | float):
        return {"default": default}
    return {"default": f"#{hashlib.sha256(canonical(default).encode()).hexdigest()[:6]}"}


def differences(then: Recorded, now: Recorded) -> list[str]:
    """A diff, a line a change."""
    before, after = dict(_lines(then)), dict(_lines(now))
    lines = []
    for key in before | after:
        if before.get(key) != after.get(key):
            lines += [f"{sign} {key}: {side[key]}" for sign, side in (("-", before), ("+", after)) if key in side]
    return lines


def breaks(then: Recorded, now: Recorded, passed: Mapping[str, Any]) -> bool:
    """Whether a step that passes these arguments would no longer do what was reviewed."""
    if then.read_only and not now.read_only:
        return True
    if any(name in then.input and name not in now.input for name in passed):
        return True
    return any(entry.get("required") and name not in passed for name, entry in now.input.items())


def _lines(recorded: Recorded) -> Iterator[tuple[str, str]]:
    yield "effect", "reads" if recorded.read_only else "writes"
    for name, entry in recorded.input.items():
        notes = ["required"] if entry.get("required") else [f"default {entry['default']}"] if "default" in entry else []
        yield f"argument {name}", ", ".join([str(entry.get("type")), *notes])
    if recorded.output:
        yield "result", str(recorded.output.get("type"))
        for name, kind in dict(recorded.output.get("fields") or {}).items():
            yield f"result field {name}", str(kind)
