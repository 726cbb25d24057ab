"""A plan and a planner's doubts, as a person reads them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from prefect_skillweaver.cli import graph
from prefect_skillweaver.cli.output import count, say, text
from prefect_skillweaver.plan import references
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.router.routing import Subtask
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten

ALTERNATIVES = 5


def show_plan(console: Console, plan: Plan, library: Library, values: Mapping[str, Any] | None = None) -> None:
    """Draw the graph, with every argument in full: this is what a person confirms."""
    defaults = {name: schema["default"] for name, schema in plan.parameters.items() if "default" in schema}
    known = defaults | dict(values or {})
    say(("Plan ", "bold"), (plan.name, "bold cyan"), (f"  {count(len(plan.steps), 'step')}\n", "dim"), to=console)
    for row in graph.rows(plan):
        skill = library.get(row.step.skill)
        node, mark = (("●", "cyan"), "") if skill.policy.read_only else (("◆", "yellow"), "  writes")
        title = text((row.step.id, "bold"), (f"  {skill.id}", "dim"), (mark, "yellow"))
        say("  ", (row.left, "dim"), node, (row.right, "dim"), " ", title, to=console)
        for detail in _details(row.step, skill, known):
            for line in detail.wrap(console, max(20, console.width - len(row.below) - 5)):
                say("  ", (row.below, "dim"), "   ", line, to=console)
    say(to=console)


def _details(step: Step, skill: Skill, known: Mapping[str, Any]) -> Iterator[Text]:
    for label, value in (("for each", step.for_each), ("only when", step.when)):
        if value is not None:
            yield text((f"{label} ", "magenta"), _spell(value, known))
    for name, value in step.arguments.items():
        source = references.parse(value)
        renamed = isinstance(source, references.ParamRef) and source.name != name and source.name in known
        note = f"  (-p {value['$param']})" if renamed else ""
        yield text(f"{name} ", ("= ", "dim"), _spell(value, known), (note, "dim"))
    for name, schema in skill.parameters.items():
        if name not in step.arguments and schema.get("default") is not None:
            yield text((f"{name} = {shorten(_literal(schema['default']), 80)}  (default)", "dim"))
    if step.after:
        yield text((f"after {', '.join(step.after)}", "magenta"))
    if step.approval:
        yield text(("waits for approval", "yellow"))


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _spell(value: Any, known: Mapping[str, Any]) -> Text:
    match references.parse(value):
        case references.ParamRef(name):
            return text((_literal(known[name]), "green") if name in known else (f"<{name}: needs a value>", "yellow"))
        case references.StepRef(step, path):
            return text((step + _suffix(path), "cyan"))
        case references.ItemRef(path):
            return text(("item" + _suffix(path), "cyan"))
        case references.Template(template, parts):
            return text((_literal(template), "green"), " with ", _spell(list(parts), known))
        case references.RelativeDate(shift, form):
            moves = "".join(f", {unit} {amount:{'+' if unit.endswith('s') else ''}}" for unit, amount in shift.items())
            return text((f"now{moves}, as {form}", "cyan"))
        case references.Verbatim(literal):
            return text((_literal(literal), "green"))
    if isinstance(value, list):
        return text("[", Text(", ").join(_spell(item, known) for item in value), "]")
    if isinstance(value, dict):
        return text("{", Text(", ").join(text(f"{key}: ", _spell(item, known)) for key, item in value.items()), "}")
    return text((_literal(value), "green"))


def _suffix(path: str | None) -> str:
    return "" if path is None else path if path.startswith("[") else f".{path}"


def show_skills(console: Console, skills: Sequence[Skill], *, numbered: bool = False) -> None:
    """A line a skill: its id, whether it writes, and as much of its description as fits."""
    width = min(48, max((len(skill.id) for skill in skills), default=0))
    for rank, skill in enumerate(skills, 1):
        effect = ("  reads   ", "dim") if skill.policy.read_only else ("  writes  ", "yellow")
        about = text(" ".join(skill.description[:400].split()))
        line = text((f"{rank:4}. " if numbered else "", "dim"), (skill.id.ljust(width), "bold"), effect)
        if console.is_terminal:
            about.truncate(max(20, console.width - line.cell_len), overflow="ellipsis")
        say(line, about, to=console)


def show_doubt(console: Console, number: int, part: Subtask, library: Library) -> None:
    """A doubtful part of a request, and the skills that come nearest."""
    say((f"? Part {number}", "bold yellow"), f', "{part.text}": {part.doubt}', to=console)
    show_skills(console, [library.get(name) for name in part.candidates[:ALTERNATIVES]], numbered=True)
    say(to=console)
