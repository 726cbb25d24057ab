"""`skillweaver plan`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from prefect_skillweaver.cli import batch as batches
from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.options import NO_OPTIONS, Batch, LibraryOptions, Pins
from prefect_skillweaver.cli.plan_view import show_doubt, show_plan
from prefect_skillweaver.cli.routing import advice, doubts, open_router, read_pins, require_request, route
from prefect_skillweaver.errors import InputError, PlanError
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.routing import Routing
from prefect_skillweaver.skills.library import Library


def plan(
    request: str | None = None,
    /,
    *,
    file: Annotated[Path | None, Parameter(name=["--output", "-o"], metavar="FILE")] = None,
    pins: Pins = None,
    batch: Batch = None,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Route a request and show its plan. Calls no skill.

    Args:
        request: What to do, in plain words and in quotes.
        file: Save the plan, as JSON if the name ends in .json and as YAML otherwise.
    """
    if batch:
        if request or file or pins:
            raise InputError("--batch does not go with a request, -o or --pin. Remove one of them.")
        return _plan_batch(batches.read(batch), options)
    request = require_request(request)
    if file:
        _require_replaceable(file)
    with options.library() as library:
        router = open_router(library)
        pinned = read_pins(pins, library)
        routing = route(router, request, pinned)
        if file and routing.plan:
            routing.plan.save(file)
        elif file:
            output.warn(f"There is no plan to save, so {file} was not written.")
        if options.json:
            output.emit({"id": None} | routing.to_dict())
        else:
            _show(routing, library, pinned, file)
    return 0


def _plan_batch(queries: list[batches.Query], options: LibraryOptions) -> int:
    with options.library() as library:
        router = open_router(library)
        return batches.answer(queries, lambda line: router.plan(line.query, candidates=line.candidates).to_dict())


def _require_replaceable(file: Path) -> None:
    """A slip such as `-o tools.py` must not cost the person their file."""
    if file.exists() and (file.stat().st_size or not file.is_file()):
        try:
            Plan.load(file)
        except PlanError:
            raise InputError(f"{file} exists and is not a plan. Give -o another path, or remove it.") from None


def _show(routing: Routing, library: Library, pins: Mapping[int, str], file: Path | None) -> None:
    if routing.plan:
        show_plan(output.stdout, routing.plan, library)
    for number, part in doubts(routing):
        show_doubt(output.stdout, number, part, library)
    if routing.status == "ready":
        output.say(("ready", "bold green"))
    elif routing.plan and routing.status == "needs_input":
        missing = [f"-p {name}=VALUE" for name, schema in routing.plan.parameters.items() if "default" not in schema]
        output.say(("needs_input", "bold yellow"), f"  `run` asks for what is missing, or takes {' '.join(missing)}")
    else:
        output.say((routing.status, "bold yellow"), f"  {advice(routing, pins)}")
    if file and routing.plan:
        output.say("Saved as ", (str(file), "bold"), (". `run --plan FILE` runs it.", "dim"))
