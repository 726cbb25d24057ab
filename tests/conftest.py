import logging
import os

import pytest
from hypothesis import settings

os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty SKILLWEAVER_HOME for each test."""
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SKILLWEAVER_HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def _logging_restored(monkeypatch):
    """A command run in this process takes over the product's logger, and quiets Prefect's."""
    logger = logging.getLogger("prefect_skillweaver")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    monkeypatch.setenv("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The URL of a real Prefect server, for this process and its children.

    Set TEST_PREFECT_API_URL to use one that is already running, and skip the wait for a new one.
    """
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_LOCAL_STORAGE_PATH, temporary_settings
    from prefect.testing.utilities import prefect_test_harness

    folder = tmp_path_factory.mktemp("prefect")
    local = {PREFECT_HOME: folder, PREFECT_LOCAL_STORAGE_PATH: folder / "storage"}
    running = os.environ.get("TEST_PREFECT_API_URL")
    server = temporary_settings({PREFECT_API_URL: running}) if running else prefect_test_harness(180)
    with temporary_settings(local), server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", PREFECT_API_URL.value())
        patch.setenv("PREFECT_HOME", str(folder))
        yield PREFECT_API_URL.value()
