"""The parts that prompts are made of. What others wrote goes in as JSON, so that it cannot pass for our own lines."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten, to_display

Message = Mapping[str, str]

MAX_PARAMETERS, MAX_CHOICES = 40, 20
_NESTING = 2


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}


def as_data(value: Any, limit: int | None = None) -> str:
    """A value as JSON on one line. If it is cut to `limit` characters, it says so."""
    text = json.dumps(to_display(value), ensure_ascii=False)
    # Chat templates mark turns with the likes of <|im_start|>, and servers read those even inside a message.
    return shorten(text, limit or len(text)).replace("<|", "\\u003c|")


def gist(text: str, length: int) -> str:
    """The opening words of a description, in quotes."""
    text = " ".join(text[: 4 * length].split())
    return as_data(text if len(text) <= length else f"{text[:length].rpartition(' ')[0] or text[:length]}…")


def skill_line(skill: Skill, length: int = 80) -> str:
    """A skill's id, and what it says of itself."""
    return f"{as_name(skill.id)}: {gist(skill.description, length)}"


def skill_card(skill: Skill, length: int, parameter_length: int, without: Collection[str] = ()) -> str:
    """A skill with its parameters. `?` marks those that may be left out."""
    lines = [skill_line(skill, length)]
    for name, shape in parameters_of(skill).items():
        if name in without:
            continue
        about = str(shape.schema.get("description") or "") if parameter_length else ""
        mark = "" if name in skill.required else "?"
        lines.append(f"  {as_name(name)}{mark} ({type_of(shape)}) {gist(about, parameter_length) if about else ''}")
    return "\n".join(line.rstrip() for line in lines)


def parameters_of(skill: Skill) -> dict[str, Shape]:
    """The parameters that a model is offered: all that are required, then as many others as there is room for."""
    shapes = Shape.of(skill.input_schema).fields
    required = {name: shapes.get(name, Shape.of({})) for name in skill.required}
    return required | dict([pair for pair in shapes.items() if pair[0] not in required][:MAX_PARAMETERS])


def type_of(shape: Shape, nesting: int = _NESTING) -> str:
    """A schema in a few words."""
    if choices := [choice for option in shape.options() for choice in option.schema.get("enum") or ()]:
        return "|".join(as_data(choice, 60) for choice in choices[:MAX_CHOICES])
    if nesting and shape.types - {"null"} == {"array"} and shape.item.types:
        return f"list of {type_of(shape.item, nesting - 1)}"
    if nesting and shape.fields:
        fields = list(shape.fields.items())[:MAX_PARAMETERS]
        return "{" + ", ".join(f"{as_name(name)}: {type_of(field, nesting - 1)}" for name, field in fields) + "}"
    return "|".join(sorted(shape.types - {"null"})) or "any"


def as_name(name: str) -> str:
    """A name, escaped like any data but without quotes."""
    return as_data(name, 200).strip('"')
