"""Questions for the person at the terminal. Callers check `output.interactive()` first."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.plan_view import ALTERNATIVES, show_doubt
from prefect_skillweaver.errors import InputError, PlanError
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.routing import Subtask
from prefect_skillweaver.skills.library import Library


def _ask(question: str, hint: str) -> str:
    output.stderr.print(output.text((question, "bold"), (f" {hint} ", "dim")), end="", soft_wrap=True)
    if not (answer := sys.stdin.readline()):
        output.say(to=output.stderr)
        raise InputError("The question got no answer, so nothing ran. Run the command again to answer it.")
    return answer.strip()


def confirm(question: str) -> bool:
    """Only a typed yes is a yes."""
    return _ask(question, "[y/N]").lower() in ("y", "yes")


def choose_skill(number: int, part: Subtask, library: Library) -> str | None:
    """The skill that the person pins to a doubtful part, if any."""
    show_doubt(output.stderr, number, part, library)
    offered = {str(rank): name for rank, name in enumerate(part.candidates[:ALTERNATIVES], 1)}
    while answer := _ask("Which skill?", "[a number or a skill id; Enter to stop]"):
        try:
            return library.get(offered.get(answer, answer)).id
        except InputError as error:
            output.warn(str(error))
    return None


def missing_values(plan: Plan, given: Mapping[str, Any]) -> dict[str, str]:
    """A value that fits for each parameter that has none."""
    missing = {name: schema for name, schema in plan.parameters.items() if "default" not in schema}
    return {name: _value(plan, name, schema) for name, schema in missing.items() if name not in given}


def doubtful_value(plan: Plan, name: str) -> Any:
    """The value of a parameter that the planner guessed. Enter keeps the guess."""
    schema = plan.parameters[name]
    answer = _value(plan, name, schema)
    return _typed(plan, name, answer) if answer else schema["default"]


def _typed(plan: Plan, name: str, answer: str) -> Any:
    alone = plan.model_copy(update={"parameters": {name: plan.parameters[name]}})
    return parameter_values(alone, {name: answer})[name]


def _value(plan: Plan, name: str, schema: dict[str, Any]) -> str:
    """Text that fits the parameter, or none if it has a default and the person keeps that."""
    if description := schema.get("description"):
        output.say((str(description), "dim"), to=output.stderr)
    kind = " | ".join(map(str, schema.get("enum", ()))) or schema.get("type", "value")
    keeps = f"; Enter keeps {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else ""
    while (answer := _ask(f"{name}?", f"[{kind}{keeps}]")) or not keeps:
        try:
            if answer:
                _typed(plan, name, answer)
                break
        except PlanError as error:
            output.warn(str(error))
    return answer
