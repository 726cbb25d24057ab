"""The runs that clients have started. Each has a thread, which also waits for the owner's approval."""

import contextvars
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from prefect_skillweaver.errors import InputError, RunError
from prefect_skillweaver.flows.report import RunReport
from prefect_skillweaver.flows.server import Server
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library

MAX_OPEN = 32
"""Runs that may be running or waiting at once."""
MAX_REMEMBERED = 200
_LOOK_SECONDS = 0.5


@dataclass(frozen=True)
class _Started:
    report: RunReport
    thread: threading.Thread


class Runs:
    """Starts runs and tells how they stand. It connects to Prefect only when the first one starts."""

    def __init__(self, library: Library, principal: str | None) -> None:
        self._library, self._principal = library, principal
        self._started: list[_Started] = []
        self._lock = threading.Lock()
        self._stack = ExitStack()
        # A temporary server's address is a setting, and settings live in a context.
        self._context: contextvars.Context | None = None

    def _connected(self) -> contextvars.Context:
        if self._context is None:
            context = contextvars.copy_context()
            context.run(lambda: self._stack.enter_context(self._stack.enter_context(Server()).connected()))
            self._context = context
        return self._context.copy()

    def close(self) -> None:
        if self._context is not None:
            self._context.run(self._stack.close)

    def start(self, plan: Plan, values: Mapping[str, Any], *, speculate: bool, dry_run: bool) -> str:
        """Start a checked plan, and give its flow run's id."""
        from prefect_skillweaver.flows.launch import launch
        from prefect_skillweaver.flows.run import RunOptions

        report = RunReport()
        options = RunOptions(speculate=speculate, dry_run=dry_run, principal=self._principal, report=report)

        def run() -> None:
            try:
                launch(plan, self._library, values, options)
            except Exception as error:
                report.state, report.errors[""] = "CRASHED", str(error)

        with self._lock:
            ended = [started for started in self._started if not started.thread.is_alive()]
            if len(self._started) - len(ended) >= MAX_OPEN:
                raise InputError(f"{MAX_OPEN} runs are running or waiting. Try again when the owner has decided some.")
            for started in ended[:-MAX_REMEMBERED]:
                self._started.remove(started)
            thread = threading.Thread(target=self._connected().run, args=(run,), daemon=True)
            self._started.append(_Started(report, thread))
            thread.start()
        while report.flow_run_id is None and thread.is_alive():
            thread.join(0.02)
        if report.flow_run_id is None:
            raise RunError(f"The run did not start: {report.errors.get('')}")
        return report.flow_run_id

    def report(self, flow_run_id: str, wait_seconds: float) -> RunReport:
        """How a run stands once it has ended or waits for a person, or else after the given time."""
        from prefect_skillweaver.flows.outside import status

        with self._lock:
            # Other runs on the same Prefect server are none of a client's business.
            started = next((started for started in self._started if started.report.flow_run_id == flow_run_id), None)
            if started is None:
                raise InputError(f"No recent run of this server has the id {flow_run_id}. Use the id that `run` gave.")
            context = self._connected()
        deadline = time.monotonic() + wait_seconds
        while True:
            started.thread.join(min(_LOOK_SECONDS, wait_seconds))
            # The owner may have gone on with a stopped run in another process.
            if not started.thread.is_alive() and started.report.exit_status == 0:
                return started.report
            seen = context.run(status, flow_run_id)[1]
            if not started.thread.is_alive() and seen.state == started.report.state:
                return started.report
            if (
                seen.waiting
                or time.monotonic() >= deadline
                or not (started.thread.is_alive() or seen.state == "RUNNING")
            ):
                return seen
            if not started.thread.is_alive():
                time.sleep(_LOOK_SECONDS)
