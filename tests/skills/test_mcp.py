import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from prefect_skillweaver import Library
from prefect_skillweaver.errors import (
    LibraryError,
    NotSentError,
    OutcomeUnknownError,
    SkillFailedError,
    UnknownSkillError,
)

READS = {"*": {"read_only": True, "max_age": 30}}


def text(value):
    return [{"type": "text", "text": value}]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_reference_time_server_is_listed_and_called(connect, call):
    library = connect({"time": {"command": "mcp-server-time"}})
    assert library.get("time/get_current_time").required == ("timezone",)
    assert call(library, "get_current_time", timezone="Asia/Seoul")["datetime"].endswith("+09:00")
    with pytest.raises(SkillFailedError, match="Mars"):
        call(library, "get_current_time", timezone="Mars/Olympus")


def test_tools_with_like_names_stay_apart(connect, server):
    library = connect({"staging": server(), "prod": server()})
    assert {"staging/get-user", "staging/get_user", "prod/get-user", "prod/get_user"} <= library.skills.keys()
    with pytest.raises(UnknownSkillError, match="staging/echo or prod/echo"):
        library.get("echo")


def test_a_dead_server_is_named_and_the_rest_load(connect, server):
    library = connect({"a": server(), "b": {"command": "no-such-command"}, "c": server()})
    assert {skill.source for skill in library.skills.values()} == {"a", "c"}
    [problem] = library.problems
    assert problem.source == "b"
    assert "no-such-command" in problem.message
    with pytest.raises(LibraryError, match="no-such-command"):
        library.get("b/echo")


def test_a_full_id_starts_only_its_own_server(connect, server, call, tmp_path):
    library = connect({name: server(env={"NAME": name}) for name in "ab"})
    library.fingerprint()
    call(library, "a/echo")
    with pytest.raises(UnknownSkillError, match="a/echo"):
        library.get("a/ecko")
    assert [path.name for path in tmp_path.glob("started-*")] == ["started-a"]


def test_all_pages_are_read_and_a_repeated_cursor_stops(connect, server):
    library = connect({"paged": server(), "stuck": server("repeat")})
    sources = [skill.source for skill in library.skills.values()]
    assert (sources.count("paged"), sources.count("stuck")) == (8, 4)
    [problem] = library.problems
    assert "stuck repeats a page" in problem.message


def test_a_bad_schema_costs_only_its_tool(connect, server):
    library = connect({"s": server("schemas")})
    assert list(library.skills) == ["s/local", "s/recursive", "s/loose", "s/leaky"]
    malformed, remote = library.problems
    assert "never fetched" in remote.message
    assert "malformed is skipped" in malformed.message


@pytest.mark.parametrize(
    ("result", "value"),
    [
        ({"content": text("ignored"), "structuredContent": {"a": 1}}, {"a": 1}),
        ({"content": text('{"rows": [{"id": "7"}]}')}, {"rows": [{"id": "7"}]}),
        ({"content": text("00420")}, "00420"),
        ({"content": text("[draft] hello") + text("again")}, "[draft] hello\nagain"),
        ({"content": (image := [{"type": "image", "data": "AA==", "mimeType": "image/png"}])}, image),
    ],
)
def test_the_value_of_a_result(connect, server, call, result, value):
    assert call(connect({"s": server()}), "reply", **result) == value


def test_arguments_travel_in_their_json_form(connect, server, call, tmp_path):
    library = connect({"s": server()})
    assert call(library, "echo", path=tmp_path, nothing=None) == {"path": str(tmp_path), "nothing": None}
    with pytest.raises(NotSentError, match="only JSON for thing"):
        call(library, "echo", thing=object())


def test_a_banner_gives_one_warning(connect, server, call, caplog):
    assert call(connect({"s": server("banner")}), "echo", a=1) == {"a": 1}
    assert ["prints other text" in record.message for record in caplog.records] == [True]


def test_secrets_reach_the_server_and_nothing_else(connect, server, call, monkeypatch):
    monkeypatch.setenv("MY_VALUE", "hunter2-hunter2")
    env = {"TOKEN": "${MY_VALUE}"}
    library = connect({"dead": server("exit", env=env), "s": server(env=env), "odd": server("schemas", env=env)})
    assert "bad token ${" in library.problems[0].message
    assert "hunter2" not in repr([library.problems, library.skills])
    with pytest.raises(SkillFailedError, match=r"refused \$\{"):
        call(library, "reply", content=text("refused hunter2-hunter2"), isError=True)


def test_a_server_that_never_answers_misses_its_deadline(connect, server, tmp_path):
    library = connect({"s": server("mute")}, servers={"s": {"start_timeout": 0.5}})
    assert "not ready in 0.5 s" in library.problems[0].message
    assert gone(*json.loads((tmp_path / "started-server").read_text()))


def test_a_call_past_its_deadline_has_an_unknown_outcome(connect, server, call):
    with pytest.raises(OutcomeUnknownError, match="call_timeout"):
        call(connect({"s": server()}, servers={"s": {"call_timeout": 0.1}}), "wait")


@pytest.mark.parametrize("quirks", [(), ("child",)])
def test_a_death_in_a_call_is_unknown_and_the_next_call_restarts(connect, server, call, quirks):
    library = connect({"s": server(*quirks)})
    with pytest.raises(OutcomeUnknownError, match="out of memory"):
        call(library, "die")
    assert call(library, "echo", a=1) == {"a": 1}


def test_a_server_that_died_while_idle_is_restarted(connect, server, call):
    library = connect({"s": server()})
    [pid] = call(library, "pids")["pids"]
    psutil.Process(pid).kill()
    eventually(lambda: not psutil.pid_exists(pid))
    assert call(library, "pids")["pids"] != [pid]


@pytest.mark.parametrize("quirks", [("child",), ("child", "stubborn")])
def test_closing_leaves_no_process(connect, server, call, quirks):
    with connect({"s": server(*quirks)}) as library:
        parent, child = call(library, "pids")["pids"]
    assert gone(parent)
    eventually(lambda: gone(child))


def test_a_closed_library_works_again(connect, server, call):
    with connect({"s": server()}) as library:
        first = call(library, "pids")
    assert call(library, "pids") != first


def test_exit_leaves_no_process_and_no_noise(write, server, tmp_path):
    path = write("mcp.json", json.dumps({"servers": {"s": server("child")}}))
    script = f"from prefect_skillweaver import Library; library = Library({str(path)!r}); library.skills"
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    eventually(lambda: all(map(gone, json.loads((tmp_path / "started-server").read_text()))))


def test_concurrent_writes_from_two_libraries_all_last(connect, server, call, write):
    lines = write("lines", "")
    libraries = [connect({"s": server()}), connect({"s": server()})]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda number: call(libraries[number % 2], "append", line=str(number)), range(20)))
    assert sorted(map(int, lines.read_text().split())) == list(range(20))


def test_one_cancelled_call_of_twenty_leaves_nineteen_results(connect, server, tmp_path):
    library = connect({"s": server()}, skills=READS)
    wait = library.get("wait")

    def work(number):
        return asyncio.run(asyncio.wait_for(library.call(wait, {"n": number}), None if number else 0.2))["n"]

    with ThreadPoolExecutor(20) as pool:
        cancelled, *rest = [pool.submit(work, number) for number in range(20)]
        assert isinstance(cancelled.exception(), TimeoutError)
        (tmp_path / "go").touch()
        assert [future.result() for future in rest] == list(range(1, 20))


def test_an_abandoned_early_call_keeps_its_slot(connect, server, tmp_path):
    library = connect({"s": server()}, skills=READS, servers={"s": {"concurrency": 2}})
    wait = library.get("wait")

    async def abandon():
        early = asyncio.create_task(library.call(wait, {}, early=True))
        await asyncio.to_thread(eventually, (tmp_path / "waiting").exists)
        early.cancel()
        await asyncio.wait([early])
        assert not library.has_spare(wait)
        assert await library.call(library.get("echo"), {"a": 1}) == {"a": 1}

    asyncio.run(abandon())
    (tmp_path / "go").touch()
    eventually(lambda: library.has_spare(wait))


def test_nothing_starts_early_on_a_server_without_a_stated_concurrency(connect, server):
    library = connect({"s": server()}, skills=READS)
    with pytest.raises(NotSentError):
        asyncio.run(library.call(library.get("echo"), {}, early=True))


def test_hints_count_only_where_trusted_and_the_config_wins(connect, server):
    library = connect(
        {"trusted": server(), "other": server()},
        servers={"trusted": {"trust_hints": True}},
        skills={"*/append": {"read_only": False}},
    )
    names = ["trusted/echo", "trusted/append", "other/echo"]
    assert [library.get(name).policy.read_only for name in names] == [True, False, False]


def test_two_servers_of_one_name_are_both_refused(write, server):
    first, same, other = (
        write(f"{name}.json", json.dumps({"servers": {"db": server(env={"NAME": target})}}))
        for name, target in [("a", "prod"), ("b", "prod"), ("c", "staging")]
    )
    with Library(first, same) as library:
        assert library.get("db/echo")
        assert not library.problems
    with pytest.raises(LibraryError, match="Two different servers"):
        Library(first, other).get("db/echo")


def test_a_server_inherits_the_proxy_but_no_password(connect, server, call, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("HTTP_PROXY", "http://ana:secret@proxy.invalid")
    monkeypatch.setenv("OTHER_TOKEN", "secret")
    inherited = psutil.Process(call(connect({"s": server()}), "s/pids")["pids"][0]).environ()
    assert inherited["HTTPS_PROXY"] == "http://proxy.invalid"
    assert "secret" not in str(inherited)
