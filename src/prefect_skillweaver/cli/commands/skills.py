"""`skillweaver skills`"""

from typing import Any

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import Activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions, why_empty
from prefect_skillweaver.cli.plan_view import show_skills
from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.model import Skill


def skills(*, options: LibraryOptions = NO_OPTIONS) -> int:
    """List the skills, and anything that did not load."""
    with options.library() as library, Activity("Loading the skills"):
        found, problems, empty = list(library.skills.values()), library.problems, why_empty(library)
    if options.json:
        listing = {
            "skills": [_entry(skill) for skill in found],
            "problems": [{"source": problem.source, "message": problem.message} for problem in problems],
        }
        output.emit(listing | {"error": {"message": empty}} if empty else listing)
        return LibraryError.exit_status if empty else 0
    if empty:
        raise LibraryError(empty)
    show_skills(output.stdout, found)
    writes = sum(not skill.policy.read_only for skill in found)
    output.say((f"\n{output.count(len(found), 'skill')}: {len(found) - writes:,} read-only, {writes:,} not", "dim"))
    for problem in problems:
        output.say(("Problem in ", "yellow"), (problem.source, "bold yellow"), f": {problem.message}")
    return 0


def _entry(skill: Skill) -> dict[str, Any]:
    about = {"id": skill.id, "description": skill.description, "kind": skill.kind, "category": skill.category}
    schemas = {"input_schema": dict(skill.input_schema), "output_schema": skill.output_schema}
    return about | skill.policy.model_dump(mode="json") | schemas
