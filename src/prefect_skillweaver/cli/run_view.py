"""A run as a person sees it: the steps while they run, then the results."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.text import Text

from prefect_skillweaver.cli import graph, output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.output import count, say, text
from prefect_skillweaver.flows.report import Call, Listener, RunReport, StepEvent
from prefect_skillweaver.flows.server import Server
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.tasks.places import resume_command
from prefect_skillweaver.values import as_text, shorten, to_display

_PREVIEW_ROWS = 12
_PREVIEW_LENGTH = 2000
_ARGUMENT_LENGTH = 20_000
_LOOKS = {
    "running": ("●", "cyan", ""),
    "completed": ("✓", "green", ""),
    "committed": ("✓", "green", "started early"),
    "reused": ("✓", "green", "reused"),
    "skipped": ("-", "dim", "skipped"),
    "not_run": ("-", "dim", "not run"),
    "dry_run": ("◇", "yellow", "not called"),
    "waiting": ("?", "yellow", "waiting"),
    "failed": ("✗", "red", "failed"),
}
_REASONS = {
    "approval": "needs approval",
    "unknown_outcome": "may or may not have taken effect",
    "arguments_changed": "was made before with other arguments",
    "dry_run": "would be called",
}


def connect(stack: ExitStack, server: Server) -> None:
    """Connect for as long as the stack lasts, and say what the wait is."""
    if server.temporary:
        say(("No Prefect API is set, so a temporary server is starting. It can take 20 s.", "dim"), to=output.stderr)
        say(("To skip the wait, run `prefect server start` and set PREFECT_API_URL.\n", "dim"), to=output.stderr)
    with activity("Waiting for Prefect"):
        stack.enter_context(server.connected())


class _Board:
    """The plan's graph, with each step's state as its node."""

    def __init__(self, plan: Plan) -> None:
        self.rows = graph.rows(plan)
        self.events: dict[str, tuple[StepEvent, float]] = {}
        self.width = max(len(step.id) for step in plan.steps)
        self.spinner = Spinner("dots", style="cyan")

    def hear(self, event: StepEvent) -> None:
        self.events[event.step] = event, time.monotonic()

    def line(self, row: graph.Row) -> Text:
        node, status = text(("○", "dim")), text()
        if heard := self.events.get(row.step.id):
            event, since = heard
            mark, style, word = _LOOKS[event.state]
            running = event.state == "running"
            frame = self.spinner.render(time.monotonic())
            node = frame if running and isinstance(frame, Text) else text((mark, style))
            seconds = time.monotonic() - since if running else event.seconds
            detail = "" if event.state in ("failed", "committed") else shorten(" ".join(event.detail.split()), 60)
            parts = (f"{seconds:.2f} s" if seconds >= 0.005 else "", "dim"), (word, style), (detail, "dim")
            status = Text("  ").join(text(part) for part in parts if part[0])
        return text("  ", (row.left, "dim"), node, (row.right, "dim"), f" {row.step.id:{self.width}}  ", status)

    def __rich__(self) -> RenderableType:
        room = max(1, output.stderr.height - 3)
        if len(self.rows) <= room:
            return Group(*map(self.line, self.rows))
        states = {step: event.state for step, (event, _) in self.events.copy().items()}
        active = [graph.Row(row.step) for row in self.rows if states.get(row.step.id) in ("running", "failed")]
        tally = ", ".join(f"{number:,} {state.replace('_', ' ')}" for state, number in Counter(states.values()).items())
        return Group(*map(self.line, active[:room]), text((f"  {len(self.rows):,} steps: {tally}", "dim")))


@contextmanager
def watching(plan: Plan | None, *, quiet: bool) -> Iterator[Listener | None]:
    """A listener that shows the steps: live in a terminal, and otherwise as a line for each that ends."""
    if plan is None:
        yield None
        return
    board = _Board(plan)
    steps = {step.id: step for step in plan.steps}

    def log(event: StepEvent) -> None:
        board.hear(event)
        if event.state != "running":
            say(board.line(graph.Row(steps[event.step])), to=output.stderr)

    try:
        if output.stderr.is_interactive:
            with Live(board, console=output.stderr, refresh_per_second=10):
                yield board.hear
        else:
            yield board.hear if quiet else log
    except KeyboardInterrupt:
        if running := [step for step, (event, _) in board.events.copy().items() if event.state == "running"]:
            output.warn(f"Cut off while running: {shorten(', '.join(running))}. A write there may have taken effect.")
        raise


def conclude(report: RunReport, plan: Plan | None, server: Server, *, as_json: bool, speculated: bool) -> int:
    """Tell how a run ended, and give the exit status."""
    if server.temporary:
        report.url = None  # It would lead to a server that is about to stop.
    if as_json:
        output.emit(report.to_dict())
    else:
        _show_report(report, plan.steps if plan else (), speculated=speculated, temporary=server.temporary)
    return report.exit_status


def _show_report(report: RunReport, steps: Sequence[Step], *, speculated: bool, temporary: bool) -> None:
    """The results that no later step took up, the faults, what speculation saved, and the run's link."""
    used = {name for step in steps if step.id in report.results for name in step.inputs}
    say()
    for name, result in report.results.items():
        if name not in used:
            _show_result(name, result)
    for call in (*report.would_call, *report.waiting):
        _show_call(call)
    for name, message in report.errors.items():
        say((f"{name or 'The run'} failed: ", "bold red"), message, "\n", to=output.stderr)
    if speculated:
        say(("Speculation  ", "dim"), _speculation(report))
    state = "Waiting for a person" if report.waiting else report.state.capitalize()
    say(("Run          ", "dim"), (state, {0: "green", 3: "yellow"}.get(report.exit_status, "red")))
    if temporary and report.flow_run_id:
        address = f"http://127.0.0.1:4200/runs/flow-run/{report.flow_run_id}"
        say(("Link         ", "dim"), address)
        say(("             It opens once `prefect server start` is running.", "dim"))
    elif place := report.url or report.flow_run_id:
        say(("Link         ", "dim"), place)
    if report.exit_status and report.flow_run_id:
        say(
            ("To go on     ", "dim"),
            resume_command(report.flow_run_id, [(call.reason, call.place) for call in report.waiting]),
        )


def _speculation(report: RunReport) -> str:
    account = report.speculation
    if not account.launched:
        return "nothing started early"
    calls = f"{count(account.launched, 'call')} started early, {account.committed} used"
    return f"saved {account.seconds_saved:.2f} s: {calls}, {account.discarded} discarded"


def _show_call(call: Call) -> None:
    say((call.place.typed, "bold"), (f"  {call.skill} {_REASONS[call.reason]}", "yellow"))
    for name, value in call.arguments.items():
        say(f"  {name} ", ("= ", "dim"), shorten(as_text(value), _ARGUMENT_LENGTH))
    say()


def _show_result(name: str, result: Any) -> None:
    value = to_display(result)
    say((name, "bold"))
    if isinstance(value, list) and value and all(isinstance(row, dict) and row for row in value):
        shown = value[:_PREVIEW_ROWS]
        columns = list(dict.fromkeys(key for row in shown for key in row))
        cells = [[text(shorten(as_text(row.get(key, "")), 80)) for key in columns] for row in shown]
        output.stdout.print(Padding(output.table(columns, cells), (0, 0, 0, 2), expand=False))
        if len(shown) < len(value):
            say((f"  … {count(len(value) - len(shown), 'more row')}; --json prints all", "dim"))
    elif isinstance(value, dict) and value.keys() == {"$type", "preview"}:
        _show_indented(value["preview"])
    elif isinstance(value, dict) and value:
        _show_indented("\n".join(f"{key}: {shorten(as_text(item))}" for key, item in value.items()))
    else:
        _show_indented("done" if value is None else as_text(value))
    say()


def _show_indented(block: str) -> None:
    say("  ", shorten(block, _PREVIEW_LENGTH).replace("\n", "\n  "))
