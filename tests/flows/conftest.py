import time

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from prefect_skillweaver import Library, Plan
from prefect_skillweaver.flows.launch import execute


@pytest.fixture(autouse=True)
def _server(prefect_api):
    pass


@pytest.fixture
def client(prefect_api):
    with get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def make():
    """A plan and a library from steps whose `skill` is the function itself."""

    def build(*steps, **keys):
        functions = dict.fromkeys(step["skill"] for step in steps)
        named = [step | {"skill": step["skill"].__name__} for step in steps]
        return Plan.from_dict({"name": "test", "steps": named, **keys}), Library(*functions)

    return build


@pytest.fixture
def run(make):
    return lambda *steps, **options: execute(*make(*steps), {}, **options)


@pytest.fixture
def eventually():
    """Prefect records task runs in the background, so the server lags."""

    def wait(look, seconds=90):
        deadline = time.monotonic() + seconds
        while not (found := look()):
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.1)
        return found

    return wait


@pytest.fixture
def task_runs(client, eventually):
    """A flow run's task runs by name, once there are `count` and all have ended."""

    def read(flow_run_id, count):
        def look():
            runs = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [flow_run_id]}))
            return len(runs) >= count and all(run.state and run.state.is_final() for run in runs) and runs

        runs = eventually(look)
        assert len(runs) == count
        return {run.name: run for run in runs}

    return read
