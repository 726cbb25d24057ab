"""Saying what a wait is for."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from prefect_skillweaver.cli import output

_display = Progress(
    SpinnerColumn(style="cyan"),
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=20),
    TaskProgressColumn(),
    TimeElapsedColumn(),
    console=output.stderr,
    transient=True,
)
_bars: dict[str, TaskID] = {}


@contextmanager
def activity(doing: str) -> Iterator[None]:
    """In a terminal, a spinner that leaves no trace."""
    _display.add_task(doing, total=None)
    if output.stderr.is_interactive:
        _display.start()
    try:
        yield
    finally:
        _display.live.stop()
        for task in _display.task_ids:
            _display.remove_task(task)
        _bars.clear()


def progress(what: str, done: int, total: int | None) -> None:
    """Show a download or an indexing: as a bar under the spinner, or else as one line."""
    if what not in _bars:
        _bars[what] = _display.add_task(what, total=total)
        if not output.stderr.is_interactive:
            output.say(f"{what}...", to=output.stderr)
    _display.update(_bars[what], completed=done, total=total, visible=done != total)
