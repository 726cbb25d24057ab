"""Routing a request from the command line: progress, pins and doubts."""

from collections.abc import Iterable, Mapping

from prefect_skillweaver.api import Router
from prefect_skillweaver.cli import output, prompts
from prefect_skillweaver.cli.activity import activity, progress
from prefect_skillweaver.cli.options import pairs
from prefect_skillweaver.cli.plan_view import ALTERNATIVES, show_plan
from prefect_skillweaver.errors import InputError, RoutingError
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.routing import Routing, Subtask
from prefect_skillweaver.skills.library import Library

_WARNINGS = 5


def require_request(request: str | None) -> str:
    """Refuse an empty request before anything is loaded."""
    if not (request and request.strip()):
        raise RoutingError("The request is empty. Say in plain words, in quotes, what to do.")
    return request


def open_router(library: Library) -> Router:
    """A router with every source loaded. One that fails costs a warning, unless no skill is left."""
    with activity("Loading the skills"):
        library.require_skills()
    problems = library.problems
    for problem in problems[:_WARNINGS]:
        output.warn(f"{problem.source}: {problem.message}")
    if len(problems) > _WARNINGS:
        output.warn(f"`skillweaver skills` lists all {len(problems):,} loading problems.")
    return Router(library, progress=progress)


def read_pins(given: Iterable[str] | None, library: Library) -> dict[int, str]:
    """`--pin N=SKILL` counts parts from 1, and the planner from 0."""
    pins = {}
    for number, name in pairs(given, "--pin N=SKILL").items():
        if not (number.isdecimal() and int(number[:9]) > 0):
            raise InputError(f"--pin needs the number of a part, counted from 1, not {number!r}. Write --pin 1={name}.")
        pins[int(number[:9]) - 1] = library.get(name.strip()).id
    return pins


def route(router: Router, request: str, pins: Mapping[int, str]) -> Routing:
    with activity("Planning"):
        try:
            return router.plan(request, pins=pins or None)
        except RoutingError:
            # The planner's own message would count from 0.
            if pins and max(pins) >= (parts := len(router.plan(request).subtasks)):
                cause = f"There is no part {max(pins) + 1} to pin: the request has {output.count(parts, 'part')}."
                raise RoutingError(f"{cause} Correct --pin.") from None
            raise


def doubts(routing: Routing) -> list[tuple[int, Subtask]]:
    """The parts that keep a plan from running, each with its number."""
    if routing.status in ("ready", "needs_input"):
        return []
    return [(number, part) for number, part in enumerate(routing.subtasks, 1) if part.doubt]


def sure_plan(router: Router, request: str, pins: Mapping[int, str]) -> Plan:
    """A plan that is no guess. In a terminal, the person may settle each doubt by a skill or by a value."""
    pins = dict(pins)
    while (routing := route(router, request, pins)).plan is None or routing.status in ("unsure", "no_skill"):
        of_skills = [(number, part) for number, part in doubts(routing) if not part.unclear]
        if routing.plan and doubts(routing) and not of_skills and output.interactive():
            return _with_values_confirmed(routing.plan, doubts(routing), router.library)
        unpinned = [(number, part) for number, part in of_skills if number - 1 not in pins]
        if not (unpinned and output.interactive()):
            raise RoutingError(_refusal(routing, pins))
        number, part = unpinned[0]
        if (choice := prompts.choose_skill(number, part, router.library)) is None:
            raise RoutingError("No skill was chosen, so nothing ran. Reword the request, or add a skill that fits.")
        output.say((f"Pinned, as by --pin {number}={choice}\n", "dim"), to=output.stderr)
        pins[number - 1] = choice
    return routing.plan


def _with_values_confirmed(plan: Plan, parts: list[tuple[int, Subtask]], library: Library) -> Plan:
    """The plan, no longer a guess, once the person has seen it and confirmed or corrected each doubtful value."""
    show_plan(output.stderr, plan, library)
    parameters = dict(plan.parameters)
    for name in dict.fromkeys(name for _, part in parts for name in part.unclear):
        parameters[name] = parameters[name] | {"default": prompts.doubtful_value(plan, name)}
    return plan.model_copy(update={"parameters": parameters, "status": None})


def _refusal(routing: Routing, pins: Mapping[int, str]) -> str:
    guess = routing.status == "unsure"
    lines = [f"{'The plan is only a guess' if guess else 'No skill fits a part of the request'}, so nothing ran."]
    for number, part in doubts(routing):
        nearest = f" Nearest: {', '.join(part.candidates[:ALTERNATIVES])}." if part.candidates else ""
        lines.append(f'- Part {number}, "{part.text}": {str(part.doubt).rstrip(".")}.{nearest}')
    return "\n".join([*lines, advice(routing, pins)])


def advice(routing: Routing, pins: Mapping[int, str]) -> str:
    """What to do about a plan that is not sure."""
    if routing.status == "unsure" and all(part.unclear for _, part in doubts(routing)):
        return "Put the doubtful values in quotes, or use `run` in a terminal, which asks for them."
    number = next((number for number, _ in doubts(routing) if number - 1 not in pins), None)
    pin = f"Choose a skill with --pin {number}=SKILL, or reword" if number else "Reword"
    if routing.status == "no_skill":
        return f"If one of the skills does fit, choose it with --pin {number or 'N'}=SKILL."
    return f"{pin} the request. Or save the guess with `plan -o FILE`, review it, and remove `status: unsure`."
