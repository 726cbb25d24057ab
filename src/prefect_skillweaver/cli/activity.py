"""Saying what a wait is for."""

from typing import Self

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from prefect_skillweaver.cli import output


class Activity:
    """A spinner that leaves no trace, with a bar for each download or index that is built meanwhile."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._bars: dict[str, TaskID] = {}
        self._display = Progress(
            SpinnerColumn(style="cyan"),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=output.stderr,
            transient=True,
        )

    def __enter__(self) -> Self:
        self._display.add_task(self._doing, total=None)
        if output.stderr.is_interactive:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.live.stop()
        for task in self._display.task_ids:
            self._display.remove_task(task)
        self._bars.clear()

    def progress(self, what: str, done: int, total: int | None) -> None:
        """The callback that the router reports to."""
        if what not in self._bars:
            self._bars[what] = self._display.add_task(what, total=total)
            if not output.stderr.is_interactive:
                output.say(f"{what}...", to=output.stderr)
        self._display.update(self._bars[what], completed=done, total=total, visible=done != total)
