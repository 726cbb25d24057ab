import asyncio
import threading
from datetime import date, timedelta

import pytest

from prefect_skillweaver import skill


@skill(read_only=True)
def echo(value):
    return value


def test_for_each_is_bounded_keeps_its_order_and_has_a_task_run_an_item(run, task_runs):
    running, most = set(), []

    @skill(read_only=True)
    async def square(n: int) -> int:
        running.add(n)
        most.append(len(running))
        await asyncio.sleep(0.5 if n == 1 else 0.1)
        running.discard(n)
        return n * n

    report = run(
        {
            "id": "squares",
            "skill": square,
            "for_each": [1, 2, 3, 4],
            "concurrency": 2,
            "arguments": {"n": {"$item": ""}},
        },
        {"id": "last", "skill": echo, "arguments": {"value": {"$step": "squares", "$path": "[-1]"}}},
    )
    assert (report.results, max(most)) == ({"squares": [1, 4, 9, 16], "last": 16}, 2)
    runs = task_runs(report.flow_run_id, 5)
    assert {ref.id for ref in runs["last"].task_inputs["wait_for"]} == {runs[f"squares[{n}]"].id for n in range(4)}


def test_the_writes_of_a_for_each_go_one_at_a_time_in_order(run):
    lines, lock = [], threading.Lock()

    def append(line: int) -> None:
        assert lock.acquire(blocking=False)
        threading.Event().wait(0.03)
        lines.append(line)
        lock.release()

    run({"id": "lines", "skill": append, "for_each": [3, 1, 2, 1], "arguments": {"line": {"$item": "@"}}})
    assert lines == [3, 1, 2, 1]


def test_an_empty_for_each_gives_an_empty_list(run):
    assert run({"id": "none", "skill": echo, "for_each": [], "arguments": {"value": 1}}).results == {"none": []}


def test_a_failed_item_is_named(run):
    @skill(read_only=True)
    def invert(n: int) -> float:
        return 1 / n

    report = run({"id": "each", "skill": invert, "for_each": [1, 0, 2], "arguments": {"n": {"$item": "@"}}})
    assert report.errors["each"].startswith("1 of 3 items failed. Item 1:")


def test_the_dependants_of_a_skipped_step_are_skipped(run, task_runs):
    report = run(
        {"id": "look", "skill": echo, "arguments": {"value": {"late": 0}}},
        {"id": "no", "skill": echo, "arguments": {"value": 1}, "when": {"$step": "look", "$path": "late > `0`"}},
        {"id": "yes", "skill": echo, "arguments": {"value": 2}, "when": {"$step": "look", "$path": "late == `0`"}},
        {"id": "then", "skill": echo, "arguments": {"value": 3}, "after": ["no", "yes"]},
    )
    assert (report.state, list(report.results)) == ("COMPLETED", ["look", "yes"])
    runs = task_runs(report.flow_run_id, 4)
    assert runs["no"].state.name == runs["then"].state.name == "Skipped"


def test_a_path_that_finds_nothing_fails_its_step_and_shows_the_fields(run, task_runs):
    report = run(
        {"id": "look", "skill": echo, "arguments": {"value": {"rows": []}}},
        {"id": "use", "skill": echo, "arguments": {"value": {"$step": "look", "$path": "row"}}},
    )
    assert "the fields there are rows" in report.errors["use"]
    assert task_runs(report.flow_run_id, 2)["use"].state.is_failed()


def test_a_step_retries_after_an_error_and_after_a_timeout(run):
    tries = []

    @skill(read_only=True)
    async def shaky() -> int:
        tries.append(1)
        if len(tries) == 1:
            raise OSError("not yet")
        await asyncio.sleep(60 if len(tries) == 2 else 0)
        return len(tries)

    assert run({"id": "a", "skill": shaky, "retries": 2, "timeout": 1}).results == {"a": 3}


def test_a_skills_concurrency_holds_across_steps(run):
    running, most = [], []

    @skill(read_only=True, concurrency=1)
    async def narrow() -> None:
        running.append(1)
        most.append(len(running))
        await asyncio.sleep(0.05)
        running.pop()

    run(*({"id": name, "skill": narrow} for name in "abc"))
    assert most == [1, 1, 1]


def test_a_relative_date_is_worked_out_at_the_run(run):
    before = date.today()
    day = run({"id": "a", "skill": echo, "arguments": {"value": {"$date": {"days": -1}}}}).results["a"]
    assert before <= date.fromisoformat(day) + timedelta(days=1) <= date.today()


def test_a_dry_run_makes_the_reads_and_shows_the_writes(run):
    def ticket(title: str) -> str:
        pytest.fail("a dry run wrote")

    report = run(
        {"id": "late", "skill": echo, "arguments": {"value": ["a", "b"]}},
        {"id": "file", "skill": ticket, "for_each": {"$step": "late"}, "arguments": {"title": {"$item": "@"}}},
        {"id": "tell", "skill": echo, "arguments": {"value": {"$step": "file"}}},
        dry_run=True,
    )
    assert (report.exit_status, list(report.results)) == (0, ["late"])
    assert [(call.place.typed, call.arguments) for call in report.would_call] == [
        ("file:0", {"title": "a"}),
        ("file:1", {"title": "b"}),
        ("tell", {"value": {"$step": "file"}}),
    ]


def test_a_large_result_arrives_whole_and_errors_stay_short(run):
    @skill(read_only=True)
    def big() -> str:
        return "x" * 5_000_000

    def measure(text: str) -> None:
        raise ValueError(f"{len(text)} {text}")

    report = run({"id": "big", "skill": big}, {"id": "use", "skill": measure, "arguments": {"text": {"$step": "big"}}})
    assert "5000000 xxx" in report.errors["use"]
    assert len(report.errors["use"]) < 3000


def test_the_plan_artifact_keeps_users_text_as_text(make, client):
    from prefect.client.schemas.filters import ArtifactFilter

    from prefect_skillweaver.flows.launch import execute

    step = {"id": 'a"]\n```<b>', "skill": echo, "arguments": {"value": 1}, "why": "x | [y](http://z)"}
    report = execute(*make(step, request="<img src=x> {{ y }}\n# z"), {})
    [artifact] = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [report.flow_run_id]}))
    assert 's0("a#34;#93; #96;#96;#96;#60;b#62;<br/>' in artifact.data
    assert "> \\<img src=x\\> {{ y }} \\# z" in artifact.data
    assert "x \\| \\[y\\](http\\://z)" in artifact.data
