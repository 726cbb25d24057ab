"""What the benchmarks share: a local Prefect server, a scratch home, and the printing and saving of figures."""

import json
import os
import platform
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from rich.console import Console
from rich.table import Table

from prefect_skillweaver.files import write_text

RESULTS = Path(__file__).parent / "results"
SERVER_START_SECONDS = 180
QUIET_PERCENT = 15
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}

# Prefect reads these when it is imported, which a benchmark may do before it asks for a server.
os.environ.update(_NO_TELEMETRY)
os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")


@contextmanager
def scratch_home() -> Iterator[Path]:
    """An empty SKILLWEAVER_HOME, so that no index or history from before helps."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, SKILLWEAVER_HOME=folder):
        yield Path(folder)


@contextmanager
def prefect_server() -> Iterator[str]:
    """The URL of a throwaway local Prefect server, which this process and its children use.

    Set TEST_PREFECT_API_URL to use one that is already running.
    """
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_LOCAL_STORAGE_PATH, temporary_settings
    from prefect.testing.utilities import prefect_test_harness

    running = os.environ.get("TEST_PREFECT_API_URL")
    with (
        tempfile.TemporaryDirectory() as folder,
        temporary_settings({PREFECT_HOME: folder, PREFECT_LOCAL_STORAGE_PATH: Path(folder) / "storage"}),
        temporary_settings({PREFECT_API_URL: running}) if running else prefect_test_harness(SERVER_START_SECONDS),
        patch.dict(os.environ, PREFECT_API_URL=PREFECT_API_URL.value(), PREFECT_HOME=folder),
    ):
        yield PREFECT_API_URL.value()


def wait_for_quiet(limit: float = 30) -> None:
    """Wait until the machine is idle, as a Prefect server goes on recording a run after it has ended."""
    deadline = time.monotonic() + limit
    while psutil.cpu_percent(0.25) > QUIET_PERCENT and time.monotonic() < deadline:
        pass


def report(name: str, figures: Mapping[str, Any], *, save: bool = True) -> None:
    """Print figures, which may be nested, and write them with the machine's details to `results/<name>.json`."""
    table = Table("figure", "value", title=name)
    for label, value in _flatten(figures):
        table.add_row(label, f"{value:,.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value))
    Console(markup=False, highlight=False).print(table)
    if save:
        machine = {
            "system": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
            "python": platform.python_version(),
            "prefect": version("prefect"),
        }
        write_text(RESULTS / f"{name}.json", json.dumps({"machine": machine, "figures": figures}, indent=2) + "\n")


def _flatten(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for label, value in figures.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{label}: ")
        else:
            yield f"{prefix}{label}", value
