"""`skillweaver run`"""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from prefect_skillweaver.api import writes
from prefect_skillweaver.cli import output, prompts, run_view
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions, Pins, pairs
from prefect_skillweaver.cli.plan_view import show_plan
from prefect_skillweaver.cli.routing import open_router, read_pins, require_request, sure_plan
from prefect_skillweaver.errors import InputError, RoutingError
from prefect_skillweaver.flows.head_start import HeadStart
from prefect_skillweaver.flows.server import Server
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.checker import require_valid
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library


def run(
    request: str | None = None,
    /,
    *,
    file: Annotated[Path | None, Parameter(name="--plan", metavar="FILE")] = None,
    parameters: Annotated[list[str] | None, Parameter(name=["--param", "-p"], metavar="NAME=VALUE")] = None,
    pins: Pins = None,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    dry_run: bool = False,
    no_speculation: bool = False,
    principal: Annotated[str | None, Parameter(metavar="NAME")] = None,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Run a request or a plan file as a Prefect flow.

    Args:
        request: What to do, in plain words and in quotes.
        file: Run this saved plan, which counts as reviewed.
        parameters: A value for one of the plan's parameters. Repeatable.
        yes: Confirm the plan's writes. It never accepts a guess.
        dry_run: Make the reads, and only show the writes.
        no_speculation: Start no step early.
        principal: Whose data the run reads; by default the OS user.
    """
    if file and (request or pins):
        raise InputError("--plan does not go with a request or --pin. Remove one of them.")
    saved = Plan.load(file) if file else None
    request = "" if saved else require_request(request)
    given = pairs(parameters, "-p NAME=VALUE")
    with ExitStack() as stack:
        library = stack.enter_context(options.library())
        server = stack.enter_context(Server())
        speculate, confirmed = not no_speculation, bool(saved or yes or dry_run)
        head_start = stack.enter_context(HeadStart(library, principal, given, confirmed=confirmed))
        with head_start.planning(speculate=speculate and not dry_run):
            plan = saved or sure_plan(open_router(library), request, read_pins(pins, library))
        values = _review(plan, library, given, confirmed=confirmed, as_json=options.json)
        if not confirmed and writes(plan, library):
            head_start.drop()
        run_view.connect(stack, server)

        from prefect_skillweaver.flows.launch import execute

        with run_view.watching(plan, quiet=options.json) as listener:
            report = execute(
                plan,
                library,
                values,
                speculate=speculate,
                dry_run=dry_run,
                principal=principal,
                listener=listener,
                head_start=head_start,
            )
        return run_view.conclude(report, plan, server, as_json=options.json, speculated=speculate)


def _review(
    plan: Plan, library: Library, given: Mapping[str, str], *, confirmed: bool, as_json: bool
) -> dict[str, Any]:
    """Check and show the plan, and get what it still needs from the person: values, and a yes to its writes."""
    with activity("Checking the plan"):
        findings = require_valid(plan, library)
    for finding in findings:
        if finding.severity == "warning":
            output.warn(str(finding))
    answers = prompts.missing_values(plan, given) if output.interactive() else {}
    values = parameter_values(plan, {**given, **answers})
    unconfirmed = "" if confirmed else ", ".join(dict.fromkeys(step.skill for step in writes(plan, library)))
    # Whoever is asked must see the plan, wherever standard output goes.
    if unconfirmed and output.interactive():
        show_plan(output.stderr, plan, library, values)
        if not prompts.confirm(f"This plan writes, through {unconfirmed}. Run it?"):
            raise RoutingError("The writes were not confirmed, so nothing ran.")
        output.say(to=output.stderr)
        return values
    if not as_json:
        show_plan(output.stdout, plan, library, values)
    if unconfirmed:
        raise RoutingError(
            f"The plan writes, through {unconfirmed}, so nothing ran. Confirm it with --yes, try it with --dry-run, "
            "or declare a skill read_only if it only reads."
        )
    return values
