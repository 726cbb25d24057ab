"""`@speculative` in flows that users write, on a real Prefect server."""

import asyncio
import logging
import threading
import time

import cloudpickle
import pytest
from prefect import flow, get_run_logger, task
from prefect.artifacts import Artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.flow_runs import _observed_flow_pauses
from prefect.task_runners import ThreadPoolTaskRunner

from prefect_skillweaver import Library, Plan, compile_flow, skill
from prefect_skillweaver.errors import ConfigError
from prefect_skillweaver.flows import speculation
from prefect_skillweaver.flows.handwritten.decorator import speculative
from prefect_skillweaver.speculation.freshness import invalidate

pytestmark = pytest.mark.usefixtures("prefect_api")


class Store:
    """Each key points at the next. It notes which reads were made outside a task run, and so early."""

    def __init__(self):
        self.stride, self.early, self.states = 1, [], []

    def read(self, key):
        if TaskRunContext.get() is None:
            self.early.append(key)
        value = key + self.stride
        time.sleep(0.03)
        return value

    def note(self, task, task_run, state):
        self.states.append(state.name)

    def reader(self, **options):
        @speculative(max_age=300, **options)
        @task(on_completion=[self.note])
        def read(key: int) -> int:
            return self.read(key)

        return read

    def run(self, flow, *arguments):
        self.early, self.states = [], []
        result = flow(*arguments)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result


@pytest.fixture
def store():
    return Store()


def chain_flow(store, style):
    read = store.reader()

    @speculative(max_age=300)
    @task(on_completion=[store.note])
    async def aread(key: int) -> int:
        return await asyncio.to_thread(store.read, key)

    def called():
        return read(read(read(0) * 10))

    def submitted():
        return read.submit(read.submit(read.submit(0).result() * 10)).result()

    async def awaited():
        return await aread(await aread(await aread(0) * 10))

    async def submitted_async():
        return aread.submit(aread.submit(aread.submit(0).result() * 10)).result()

    return flow(locals()[style])


@pytest.mark.parametrize("style", ["called", "submitted", "awaited", "submitted_async"])
def test_a_second_run_commits_early_calls_and_changed_data_is_read_afresh(store, style):
    chain = chain_flow(store, style)
    assert (store.run(chain), store.early) == (12, [])
    assert (store.run(chain), sorted(store.early)) == (12, [10, 11])
    assert store.states == ["Completed", "Committed", "Committed"]
    store.stride = 2
    assert store.run(chain) == 24


def test_an_async_task_starts_early_on_the_loop_of_its_flow(store):
    loops = set()

    @task(on_completion=[store.note])
    @speculative(max_age=300)
    async def read(key: int) -> int:
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0.03)
        return key + 1

    @flow
    async def reads():
        loops.clear()
        return await read(await read(0))

    assert [store.run(reads) for _ in range(2)] == [2, 2]
    assert (len(loops), store.states) == (1, ["Completed", "Committed"])


@pytest.mark.parametrize("way", ["task", "submitted", "poll", "subflow", "pause", "invalidate"])
def test_no_early_result_is_taken_across_a_write_or_a_wait(store, way):
    read = store.reader()

    def change():
        store.stride += 5

    between = {
        "task": task(change),
        "submitted": lambda: task(change).submit().wait(),
        "poll": skill(read_only=True)(task(change)),
        "subflow": flow(change),
        "pause": lambda: (change(), _observed_flow_pauses(FlowRunContext.get())),
        "invalidate": lambda: (change(), invalidate()),
    }[way]

    @flow
    def reads(changing):
        read(0)
        if changing:
            between()
        return read(100)

    store.run(reads, False)
    assert (store.run(reads, True), store.early[:1]) == (106, [100])


def test_a_write_to_other_resources_drops_nothing(store):
    read = store.reader(resources=["orders"])
    notify = skill(resources=["mail"])(task(lambda: None))
    reads = flow(lambda: (read(0), notify(), read(100)))
    store.run(reads)
    assert (store.run(reads), store.states) == ((1, None, 101), ["Completed", "Committed"])


def test_nothing_starts_early_after_a_write_that_failed(store):
    read = store.reader()
    write = task(lambda: 1 / 0)
    reads = flow(lambda fail: (fail and write(return_state=True), read(read(0)))[1])
    store.run(reads, False)
    assert (store.run(reads, True), store.early) == (2, [])
    assert (store.run(reads, False), store.early) == (2, [1])


def test_a_login_task_unlocks_what_requires_it(store):
    read = store.reader(requires=["login"])

    @task
    def login():
        pass

    reads = flow(lambda first: (first and login(), read(read(0))))
    store.run(reads, True)
    assert [(store.run(reads, first), store.early)[1] for first in (False, True)] == [[], [1]]


def test_principals_learn_apart(store):
    read = store.reader(principal=lambda parameters: parameters["user"])
    reads = flow(lambda user: read(read(0)))
    assert [(store.run(reads, user), store.early)[1] for user in ("ana", "bo", "ana")] == [[], [], [1]]


def test_tasks_of_one_name_over_different_data_are_never_mixed_up():
    first, second = Store(), Store()
    second.stride = 50
    one, other = first.reader(), second.reader()
    first.run(flow(lambda: (one(0), one(7)), name="reads"))
    assert first.run(flow(lambda: (one(0), other(7)), name="reads")) == (1, 57)


def test_an_early_calls_prints_and_logs_come_out_only_if_it_is_committed(store, capsys, caplog):
    @speculative(max_age=300)
    @task
    def read(key: int) -> int:
        print(f"printed {key}")
        get_run_logger().warning("logged %s", key)
        return store.read(key)

    reads = flow(lambda last: (read(0), read(1), read(last)))
    store.run(reads, 2)
    capsys.readouterr(), caplog.clear()
    store.run(reads, 3)
    assert sorted(store.early) == [1, 2]
    assert capsys.readouterr().out.split() == ["printed", "0", "printed", "1", "printed", "3"]
    assert [line for line in caplog.messages if "logged" in line] == ["logged 0", "logged 1", "logged 3"]


def test_a_run_logs_why_nothing_started_early_or_publishes_its_account(store, caplog, monkeypatch):
    events, emit = [], speculation.emit_event
    monkeypatch.setattr(speculation, "emit_event", lambda *given, **more: events.append(emit(*given, **more)))
    read = store.reader()
    reads = flow(lambda: (read(read(0)), FlowRunContext.get().flow_run.id)[1])
    with caplog.at_level(logging.INFO):
        store.run(reads)
    assert "Nothing started early: no call was predicted" in caplog.text
    run_id = store.run(reads)
    [event] = events
    assert (event.event, event.resource.id) == (speculation.EVENT, f"prefect.flow-run.{run_id}")
    assert (event.payload["launched"], event.payload["committed"]) == (1, 1)
    assert Artifact.get("speculation").flow_run_id == run_id


def test_a_task_that_keeps_a_thread_busy_does_not_hold_up_the_end_of_its_flow(store):
    release = threading.Event()

    @speculative(max_age=300)
    @task
    def read(key: int) -> int:
        value = store.read(key)
        return value if TaskRunContext.get() else release.wait(60)

    reads = flow(lambda more: (read(0), more and read(1)), task_runner=ThreadPoolTaskRunner())
    store.run(reads, True)
    assert (store.run(reads, False), store.early) == ((1, False), [1])
    release.set()


def test_it_is_an_ordinary_task_outside_a_flow_in_a_plan_and_when_pickled(store):
    @speculative(max_age=300)
    @task
    def double(number: int) -> int:
        return number * 2

    plan = Plan.from_dict({"steps": [{"id": "twice", "skill": "double", "arguments": {"number": 4}}]})
    assert Library(double).get("double").policy.may_start_early
    assert compile_flow(plan, Library(double))() == {"twice": 8}
    assert (double(1), double.fn(2), cloudpickle.loads(cloudpickle.dumps(double)).fn(3)) == (2, 4, 6)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: speculative(task(lambda: 1)),
        lambda: speculative(),
        lambda: speculative(max_age=3, read_only=False),
        lambda: speculative(max_age=3)(flow(lambda: 1)),
        lambda: speculative(max_age=3)(lambda: (yield)),
    ],
)
def test_misuse_is_refused_with_the_right_form(misuse):
    with pytest.raises(ConfigError, match=r"@speculative\(max_age=30\) above @task"):
        misuse()
