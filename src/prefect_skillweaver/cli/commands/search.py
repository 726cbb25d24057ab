"""`skillweaver search`"""

from typing import Any

from prefect_skillweaver.cli import batch as batches
from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, Batch, LibraryOptions
from prefect_skillweaver.cli.plan_view import show_skills
from prefect_skillweaver.cli.routing import open_router, require_request
from prefect_skillweaver.errors import InputError


def search(text: str | None = None, /, *, batch: Batch = None, options: LibraryOptions = NO_OPTIONS) -> int:
    """Rank the skills for a text, and list the best ten.

    Args:
        text: What a skill should do, in quotes.
    """
    if batch and text:
        raise InputError("A text and --batch do not go together. Give one of them.")
    queries = batches.read(batch) if batch else [batches.Query(query=require_request(text))]
    with options.library() as library:
        router = open_router(library)

        def reply(query: batches.Query) -> dict[str, Any]:
            return {"skills": [hit.skill.id for hit in router.search(query.query, candidates=query.candidates)]}

        if batch or options.json:
            return batches.answer(queries, reply)
        with activity("Searching"):
            hits = router.search(queries[0].query)
    show_skills(output.stdout, [hit.skill for hit in hits], numbered=True)
    return 0
