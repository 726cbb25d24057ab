"""`skillweaver resume`"""

import json
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from prefect_skillweaver.cli import run_view
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.server import Server

if TYPE_CHECKING:
    from prefect_skillweaver.tasks.decisions import Mark


def resume(
    flow_run_id: str,
    /,
    *,
    approve: Annotated[list[str] | None, Parameter(metavar="STEP")] = None,
    marks: Annotated[list[str] | None, Parameter(name="--mark", metavar="STEP[:ITEM]=done|not-done")] = None,
    result: Annotated[str | None, Parameter(metavar="JSON", allow_leading_hyphen=True)] = None,
    force: bool = False,
    here: bool = False,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Go on with a run that failed, was killed or waits for a person. Finished writes are not repeated.

    Args:
        flow_run_id: The run's id, or its link.
        approve: Approve a step, with the arguments that the run showed. Repeatable.
        marks: Say whether a write whose outcome is unknown took effect. STEP:* is all its items in doubt. Repeatable.
        result: What the write that is marked done returned, if a later step needs it.
        force: Take over a run that is still shown as Running, after its process has died.
        here: Go on with a deployed run in this process, not in its work pool.
    """
    decided = _marks(marks or [], result)
    with ExitStack() as stack:
        library = stack.enter_context(options.library()) if options.config or options.skills else None
        server = stack.enter_context(Server())
        run_view.connect(stack, server)

        from prefect_skillweaver.flows import outside
        from prefect_skillweaver.flows import resume as resuming

        plan, _ = outside.status(flow_run_id)
        with run_view.watching(plan, quiet=options.json) as listener:
            report = resuming.resume(
                flow_run_id,
                approve=approve or (),
                marks=decided,
                force=force,
                library=library,
                here=here,
                listener=listener,
            )
        return run_view.conclude(report, plan, server, as_json=options.json, speculated=False)


def _marks(typed: list[str], result: str | None) -> "list[Mark]":
    from prefect_skillweaver.tasks.decisions import Mark

    verdicts: dict[str, str] = {}
    for text in typed:
        place, _, verdict = text.rpartition("=")
        if not place or verdict not in ("done", "not-done"):
            raise InputError(f"--mark {text} is not of the form STEP[:ITEM]=done or STEP[:ITEM]=not-done.")
        if verdicts.setdefault(place, verdict) != verdict:
            raise InputError(f"{place} is marked both done and not-done. Keep one.")
    if result is not None and list(verdicts.values()).count("done") != 1:
        raise InputError("--result goes with exactly one --mark that says done.")
    try:
        kept = None if result is None else {"json": json.loads(result)}
    except ValueError as cause:
        raise InputError(f"--result is not JSON: {cause}. Text needs its double quotes.") from cause
    return [Mark(place, verdict == "done", kept if verdict == "done" else None) for place, verdict in verdicts.items()]
