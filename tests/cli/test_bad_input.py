from pathlib import Path

import pytest

FILES = {
    "broken.py": "import not_installed_anywhere",
    "empty.py": "",
    "bad.toml": "sources = [",
    "bad.yaml": "steps: [",
    "bad.jsonl": '{"id": 1, "query": "find an order"}\n{"id": 2}',
}


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (["run"], "request is empty"),
        (["plan", "  "], "request is empty"),
        (["search", ""], "request is empty"),
        (["plan", "find it", "--skills", "empty.py"], "no skills"),
        (["skills", "--skills", "empty.py"], "no skills"),
        (["plan", "find it", "--skills", "broken.py"], "not_installed_anywhere"),
        (["skills", "--config", "bad.toml"], "not valid TOML"),
        (["skills", "--config", "absent.toml"], "Cannot read absent.toml"),
        (["check", "bad.yaml"], "not valid YAML"),
        (["run", "--plan", "bad.yaml"], "not valid YAML"),
        (["run", "find it", "--plan", "bad.yaml"], "does not go with"),
        (["run", "find it", "-p", "order_id"], "NAME=VALUE"),
        (["run", "find it", "-p", "a=1", "-p", "a=2"], "two different values"),
        (["plan", "find it", "--pin", "0=find_order"], "counted from 1"),
        (["plan", "find it", "--pin", "1=find_ordr"], "find_order"),
        (["plan", "find it", "-o", "shop.py"], "is not a plan"),
        (["plan", "--batch", "bad.jsonl"], "line 2: query"),
        (["plan", "find", "an", "order"], "in quotes"),
        (["run", "--frobnicate"], "--frobnicate"),
        (["frobnicate"], "frobnicate"),
        (["check"], "skillweaver check --help"),
    ],
)
def test_bad_input_gets_its_cause_and_status_two(cli, shop, tokens, cause):
    for name, text in FILES.items():
        Path(name).write_text(text)
    plain, as_json = cli(*tokens), cli(*tokens, "--json")
    assert (plain.status, as_json.status, plain.out) == (2, 2, "")
    assert cause in plain.err
    assert "Traceback" not in plain.err
    assert cause in as_json.json["error"]["message"]


def test_a_folder_with_no_project_points_to_init(cli):
    outcome = cli("skills")
    assert outcome.status == 2
    assert "skillweaver init" in outcome.err


def test_an_encoder_that_cannot_be_downloaded_says_what_to_do(process, shop, folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    outcome = process("plan", "look up an order")
    assert outcome.status == 2
    assert "Cannot download the text encoder" in outcome.err
    assert "Traceback" not in outcome.err
