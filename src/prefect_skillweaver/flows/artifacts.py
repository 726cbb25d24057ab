"""What a run shows in the Prefect UI beside its graph: the plan, what speculation did, and the model's tokens."""

import logging
import re

from prefect.artifacts import MarkdownArtifact
from prefect.client.orchestration import get_client

from prefect_skillweaver.llm.usage import Meter
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.speculation.account import Report
from prefect_skillweaver.tasks import markdown
from prefect_skillweaver.values import shorten

# Mermaid refuses more than 500 edges, and nobody reads that many.
MAX_DRAWN = 150
MAX_ROWS = 200


async def publish_plan(plan: Plan, library: Library) -> None:
    await _publish("plan", "The plan, and why each skill was chosen", plan_page(plan, library))


async def publish_speculation(report: Report) -> None:
    if report.launched:
        await _publish("speculation", "What was started early", speculation_page(report))


async def publish_tokens(meter: Meter) -> None:
    if meter.by_purpose:
        counts = [*meter.by_purpose.items(), ("Total", meter.total)]
        rows = [[purpose, *(f"{count:,}" for count in vars(usage).values())] for purpose, usage in counts]
        table = _table(["For", "Requests", "Prompt tokens", "Completion tokens"], rows)
        await _publish("tokens", "What the language model was used for", f"# Tokens\n\n{table}")


async def _publish(key: str, description: str, page: str) -> None:
    try:
        await MarkdownArtifact(key=key, description=description, markdown=page).acreate(get_client())
    except Exception as error:
        logging.getLogger(__name__).warning("The %s artifact was not stored: %s", key, error)


def plan_page(plan: Plan, library: Library) -> str:
    writes = {step.id for step in plan.steps if not library.get(step.skill).policy.read_only}
    parts = [f"# {markdown.text(plan.name)}"]
    if plan.request:
        parts.append(f"> {markdown.text(plan.request, 2000)}")
    if len(plan.steps) <= MAX_DRAWN and len(plan.edges) <= 3 * MAX_DRAWN:
        parts.append(markdown.block(mermaid(plan, writes), "mermaid"))
        parts.append("A solid arrow carries data, and a dotted one only sets the order.")
    else:
        parts.append(f"The plan has {len(plan.steps):,} steps, which is too many to draw.")
    rows = [
        [step.id, step.skill, ", ".join(_traits(step, step.id in writes)), step.why or "Named in the plan."]
        for step in plan.steps
    ]
    return "\n\n".join([*parts, _table(["Step", "Skill", "Does", "Why this skill"], rows)])


def _traits(step: Step, writes: bool) -> list[str]:
    marks = {"for each item": step.for_each is not None, "on a condition": step.when is not None}
    marks["after approval"] = step.approval
    return ["writes" if writes else "reads", *(name for name, present in marks.items() if present)]


def mermaid(plan: Plan, writes: set[str]) -> str:
    """A flowchart: writes are boxes with a double edge, and a dotted arrow is order without data."""
    nodes = {step.id: f"s{index}" for index, step in enumerate(plan.steps)}
    lines = ["flowchart TD"]
    for step in plan.steps:
        traits = ", ".join(_traits(step, step.id in writes))
        label = f'"{_label(step.id)}<br/>{_label(step.skill)}<br/>{traits}"'
        lines.append(f"  {nodes[step.id]}[[{label}]]" if step.id in writes else f"  {nodes[step.id]}({label})")
    for step in plan.steps:
        inputs = step.inputs
        lines += [f"  {nodes[name]} {'-->' if name in inputs else '-.->'} {nodes[step.id]}" for name in step.upstream]
    return "\n".join(lines)


def _label(text: str) -> str:
    return re.sub(r"[^\w /.-]", lambda mark: f"#{ord(mark[0])};", shorten(" ".join(text.split()), 80))


def speculation_page(report: Report) -> str:
    totals = [str(report.launched), str(report.committed), str(report.discarded), f"{report.seconds_saved:.2f}"]
    rows = [
        [
            call.step or "",
            call.skill,
            f"{call.started:.2f}",
            call.reason,
            f"{call.probability:.0%}",
            call.fate.value,
            f"{call.seconds_saved:.2f}",
        ]
        for call in report.launches
    ]
    parts = [
        "# Speculation",
        _table(["Started early", "Committed", "Wasted", "Seconds saved"], [totals]),
        "A Committed step's bar hides its head start. The total counts only what shortened the critical path.",
        _table(["Step", "Skill", "Started at, s", "Why", "Chance", "What became of it", "Seconds saved"], rows),
    ]
    return "\n\n".join(parts)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([markdown.text(cell) for cell in row] for row in rows[:MAX_ROWS])]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return table if len(rows) <= MAX_ROWS else f"{table}\n\n{len(rows) - MAX_ROWS:,} more rows are left out."
