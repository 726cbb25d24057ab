"""`skillweaver skills`"""

import re
from dataclasses import asdict
from inspect import formatannotation
from itertools import groupby
from typing import Annotated, Any, get_args, get_origin

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions
from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

_KINDS = {"python": "Python", "mcp": "MCP server", "instructions": "SKILL.md", "catalog": "catalogue, cannot run"}


def skills(*, options: LibraryOptions = NO_OPTIONS) -> int:
    """List the skills, and anything that did not load. Each MCP server is asked afresh."""
    with options.library() as library, activity("Loading the skills"):
        library.refresh()
        found, problems = list(library.skills.values()), library.problems
    listing = {"skills": [_entry(skill, library) for skill in found], "problems": list(map(asdict, problems))}
    try:
        library.require_skills()
    except LibraryError as error:
        if not options.json:
            raise
        output.emit(listing | {"error": {"message": str(error)}})
        return error.exit_status
    if options.json:
        output.emit(listing)
        return 0
    for (source, kind), group in groupby(found, lambda skill: (skill.source, skill.kind)):
        output.say((f"\n{source}", "bold cyan"), (f"  {_KINDS[kind]}", "dim"))
        for skill in group:
            _show(skill, library)
    writes = sum(not skill.policy.read_only for skill in found)
    output.say((f"\n{output.count(len(found), 'skill')}: {len(found) - writes:,} read-only", "dim"))
    for problem in problems:
        output.say(("Problem in ", "yellow"), (problem.source, "bold yellow"), f": {problem.message}")
    return 0


def _show(skill: Skill, library: Library) -> None:
    if skill.policy.read_only:
        early = f", may start early (max_age {skill.policy.max_age:g} s)" if _may_start_early(skill, library) else ""
        effect = (f"reads{early or ', never early'}", "green")
    else:
        hinted = " (its source hints read-only)" if skill.hints.get("readOnlyHint") is True else ""
        effect = (f"writes{', idempotent' if skill.policy.idempotent else ''}{hinted}", "yellow")
    about = output.text(" ".join(skill.description[:400].split()))
    if output.stdout.is_terminal:
        about.truncate(max(20, output.stdout.width - 4), overflow="ellipsis")
    signature = (f"\n    {_signature(skill)}", "dim")
    output.say("  ", (skill.id, "bold"), "  ", effect, "\n    " if about else "", about, signature)


def _signature(skill: Skill) -> str:
    inputs = [
        f"{name}{'' if name in skill.required else '?'}: {_type(skill.input_types.get(name, Any), shape)}"
        for name, shape in Shape.of(skill.input_schema).fields.items()
    ]
    return f"({', '.join(inputs)}) → {_type(skill.output_type, Shape.of(skill.output_schema))}"


def _type(hint: Any, shape: Shape) -> str:
    """A Python type without its modules, or else a JSON type."""
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    return (
        shape.describe()
        if hint is Any
        else re.sub(r"\b(?:[A-Za-z_]\w*\.)+(?=\w+(?![\w']))", "", formatannotation(hint))
    )


def _may_start_early(skill: Skill, library: Library) -> bool:
    """Its own policy is not enough: the limits on it and on its server must leave room."""
    return skill.kind in ("python", "mcp") and library.has_spare(skill)


def _entry(skill: Skill, library: Library) -> dict[str, Any]:
    about = {key: getattr(skill, key) for key in ("id", "description", "source", "kind", "category")}
    effect = skill.policy.model_dump(mode="json") | {"may_start_early": _may_start_early(skill, library)}
    schemas = {"input_schema": dict(skill.input_schema), "output_schema": skill.output_schema}
    return about | effect | schemas | {"hints": dict(skill.hints)}
