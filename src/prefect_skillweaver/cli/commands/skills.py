"""`skillweaver skills`"""

from dataclasses import asdict
from typing import Any

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions
from prefect_skillweaver.cli.plan_view import show_skills
from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.model import Skill


def skills(*, options: LibraryOptions = NO_OPTIONS) -> int:
    """List the skills, and anything that did not load."""
    with options.library() as library, activity("Loading the skills"):
        found, problems = list(library.skills.values()), library.problems
    listing = {"skills": [_entry(skill) for skill in found], "problems": [asdict(problem) for problem in problems]}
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
    show_skills(output.stdout, found)
    writes = sum(not skill.policy.read_only for skill in found)
    output.say((f"\n{output.count(len(found), 'skill')}: {len(found) - writes:,} read-only", "dim"))
    for problem in problems:
        output.say(("Problem in ", "yellow"), (problem.source, "bold yellow"), f": {problem.message}")
    return 0


def _entry(skill: Skill) -> dict[str, Any]:
    about = {"id": skill.id, "description": skill.description, "kind": skill.kind, "category": skill.category}
    schemas = {"input_schema": dict(skill.input_schema), "output_schema": skill.output_schema}
    return about | skill.policy.model_dump(mode="json") | schemas
