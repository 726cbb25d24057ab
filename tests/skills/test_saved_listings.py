import asyncio
import json
import os

import psutil
import pytest

from prefect_skillweaver.errors import NotSentError, UnknownSkillError


@pytest.fixture
def started(tmp_path):
    """The servers that have started since the last look."""

    def started():
        marks = sorted(tmp_path.glob("started-*"))
        for mark in marks:
            mark.unlink()
        return [mark.name.removeprefix("started-") for mark in marks]

    return started


@pytest.fixture
def two(connect, server):
    return lambda **settings: connect({name: server(env={"NAME": name}) for name in "ab"}, **settings)


def test_a_server_is_started_for_its_first_listing_only_and_not_left_up(two, started, tmp_path):
    first = two()
    ids = list(first.skills)
    assert not psutil.pid_exists(json.loads((tmp_path / "started-a").read_text())[0])
    assert started() == ["a", "b"]
    second = two()
    assert list(second.skills) == ids
    assert second.get("a/echo").hints == {"readOnlyHint": True}
    assert started() == []


def test_refreshing_shows_drift_and_starts_only_the_servers_named(two, started, write):
    assert two().skills
    write("tools.json", json.dumps([{"name": "new"}]))
    started()
    library = two()
    assert "a/echo" in library.skills
    library.refresh(["a/echo"])
    assert started() == ["a"]
    with pytest.raises(UnknownSkillError):
        library.get("a/echo")
    assert {"a/new", "b/echo"} <= two().skills.keys()


def test_a_skill_asked_for_by_id_comes_from_the_server_itself(two, write):
    assert two().skills
    write("tools.json", json.dumps([{"name": "echo", "inputSchema": {"required": ["renamed"]}}]))
    assert two().get("a/echo").required == ("renamed",)


@pytest.mark.parametrize(("now", "cause"), [("echo", "no longer read-only"), ("other", "no longer offered")])
def test_a_saved_listing_is_never_trusted_for_a_call(two, write, now, cause):
    assert two().skills
    write("tools.json", json.dumps([{"name": now}]))
    library = two(servers={"a": {"trust_hints": True}})
    with pytest.raises(NotSentError, match=cause):
        asyncio.run(library.call(library.skills["a/echo"], {}))


def test_other_settings_an_edited_script_or_damage_mean_a_new_listing(connect, server, started, write, home):
    script = write("extra.py", "")

    def starts(**env):
        return bool(connect({"s": server(str(script), env=env)}).skills and started())

    assert [starts(), starts(), starts(MODE="other")] == [True, False, True]
    os.utime(script, (0, 0))
    assert [starts(), starts()] == [True, False]
    for path in home.rglob("*.json"):
        path.write_text("{damaged")
    assert [starts(), starts()] == [True, False]


def test_no_secret_is_saved(connect, server, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    assert "s/leaky" in connect({"s": server("schemas", env={"TOKEN": "${TOKEN}"})}).skills
    [saved] = home.rglob("*.json")
    assert "hunter2" not in saved.read_text()


def test_planning_does_not_wait_again_for_a_server_that_hung(connect, server):
    def problem(library):
        return library.problems[0].message

    entries, settings = {"s": server("mute")}, {"servers": {"s": {"start_timeout": 0.2}}}
    assert "tries it again" not in problem(connect(entries, **settings))
    library = connect(entries, **settings)
    assert "tries it again" in problem(library)
    library.refresh()
    assert "tries it again" not in problem(library)
