"""`skillweaver replay` and `skillweaver history`."""

import json

import pytest

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.app import invoke


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("prefect_skillweaver.cli.app._configure_logs", lambda verbose: None)
    monkeypatch.setattr(output.stdout, "_file", None)

    def run(*words):
        status, printed = invoke([*map(str, words)]), capsys.readouterr().out
        return status, json.loads(printed) if "--json" in words else printed

    return run


def episode(number, mention=True):
    key = f"K{number * 7919}"
    call = {"type": "call", "tool": "look", "arguments": {"key": key}, "result": "found", "error": False, "turn": 0}
    text = {"type": "user", "text": f"Look at {key} now" if mention else "Look at it now"}
    return {"task_id": number, "events": [text, {"type": "model"}, call, {"type": "model"}]}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps({"look": {"read_only": True}}))

    def write(name, episodes):
        (tmp_path / name).write_text("".join(json.dumps(one) + "\r\n" for one in episodes), encoding="utf-8-sig")
        return name

    return write


def test_replay_cross_validates_and_leaves_history_alone(command, write, home):
    episodes = write("all.jsonl", map(episode, range(1, 11)))
    status, figures = command("replay", episodes, "--tools", "tools.json", "--json")
    assert (status, figures["hit_rate"], figures["wasted_per_hit"]) == (0, 1, 0)
    assert figures["time_saved"] == figures["oracle_time_saved"] == pytest.approx(1 / 3, abs=1e-3)
    assert "100.0% of 10 reads" in command("replay", episodes, "--tools", "tools.json")[1]
    assert not any(home.iterdir())


def test_replay_sees_neither_the_future_nor_the_other_episodes_that_it_scores(command, write):
    learn = write("learn.jsonl", map(episode, range(1, 11)))
    unseen = write("unseen.jsonl", [episode(99, mention=False)] * 8)
    _, figures = command("replay", unseen, "--learn", learn, "--tools", "tools.json", "--json")
    assert (figures["hit_rate"], figures["oracle_time_saved"]) == (0, 0)


@pytest.mark.parametrize(
    ("episodes", "cause"), [([], "holds no episode"), ([episode(1), {"events": [{"type": "call"}]}], "Line 2")]
)
def test_replay_names_what_is_wrong_with_a_file(command, write, episodes, cause):
    status, answer = command("replay", write("bad.jsonl", episodes), "--tools", "tools.json", "--json")
    assert status == 2
    assert cause in answer["error"]["message"]


def test_history_shows_and_clears_one_principals_values(command, world):
    world.add("b")
    for who in ("ana", "bo"):
        world.add("a", f"value of {who}")
        world.run(*world.chain("ab"), principal=who)

    def values(*words):
        return {one["value"] for one in command("history", "--json", *words)[1]["observations"] if "of" in one["value"]}

    assert (values(), values("--principal", "ana")) == (set(), {'"value of ana"'})
    assert "test/a" in command("history", "--all")[1]
    command("history", "--principal", "ana", "--clear")
    assert values("--all") == {'"value of bo"'}
    assert not any(b"value of ana" in path.read_bytes() for path in world.home.rglob("*.sqlite*"))


def test_a_damaged_history_is_reported_and_can_be_cleared(command, world):
    (world.home / "history").mkdir()
    (world.home / "history" / "history.sqlite").write_text("not a database, by a long way" * 9)
    status, answer = command("history", "--json")
    assert status == 2
    assert "--all --clear" in answer["error"]["message"]
    assert command("history", "--all", "--clear", "--json")[1]["observations"] == []
