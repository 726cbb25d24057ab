import json
import re
from pathlib import Path

import pytest

from prefect_skillweaver import Plan

NOISY = """
import atexit, os
print("banner")
os.system("echo child")
atexit.register(print, "farewell")

def greet():
    "Say hello."
"""


def test_skills_lists_what_loaded_and_what_did_not(cli, shop):
    Path("broken.py").write_text("1 / 0")
    outcome = cli("skills", "--skills", "shop.py", "--skills", "broken.py", "--json")
    assert outcome.status == 0
    read_only = {skill["id"]: skill["read_only"] for skill in outcome.json["skills"]}
    assert read_only == {"shop/find_order": True, "shop/append_note": False, "shop/check_stock": True}
    (problem,) = outcome.json["problems"]
    assert "broken" in problem["source"]
    assert "division by zero" in problem["message"]


def test_what_a_module_prints_stays_out_of_the_json(process):
    Path("noisy.py").write_text(NOISY)
    outcome = process("skills", "--skills", "noisy.py", "--json")
    assert [skill["id"] for skill in outcome.json["skills"]] == ["noisy/greet"]
    assert {"banner", "child", "farewell"} <= set(outcome.err.split())


def test_markup_and_escape_codes_in_a_description_stay_text(cli):
    Path("odd.py").write_text('def odd():\n    "[/bold] :smile: \\x1b[2J"')
    assert "[/bold] :smile: \\x1b[2J" in cli("skills", "--skills", "odd.py").out


def test_search_ranks_the_fitting_skill_first(cli, shop):
    assert cli("search", "how much is in the warehouse", "--json").json["skills"][0] == "shop/check_stock"
    assert "1. shop/append_note" in cli("search", "add a note").out


@pytest.mark.parametrize("command", ["search", "plan"])
def test_a_batch_gets_a_line_a_request_within_its_candidates(cli, shop, command):
    lines = [
        {"id": 7, "query": "check the stock\u2028", "gold": "unread"},
        {"id": "empty", "query": ""},
        {"id": "one", "query": "check the stock", "candidates": ["shop/find_order"]},
        {"id": "none", "query": "check the stock", "candidates": []},
    ]
    Path("batch.jsonl").write_text("\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines), "utf-8-sig")
    outcome = cli(command, "--batch", "batch.jsonl")
    assert [line["id"] for line in outcome.lines] == [7, "empty", "one", "none"]
    anything, empty, one, none = outcome.lines
    ranked = [line.get("skills", line.get("subtasks")) for line in (anything, one, none)]
    first, narrowed, nothing = (re.findall(r"shop/\w+", json.dumps(entry)) for entry in ranked)
    assert (first[0], set(narrowed), nothing) == ("shop/check_stock", {"shop/find_order"}, [])
    assert "empty" in empty["error"]["message"]
    assert outcome.status == 2


def test_plan_saves_what_it_prints_and_calls_no_skill(cli, shop):
    outcome = cli("plan", 'append the note "hello" to the log', "-o", "plan.yaml", "--json")
    assert outcome.status == 0
    assert outcome.json.keys() == {"id", "status", "subtasks", "plan"}
    assert outcome.json["subtasks"][0]["candidates"][0] == "shop/append_note"
    assert Plan.load("plan.yaml").to_dict() == outcome.json["plan"]
    assert not Path("notes.txt").exists()
    assert cli("check", "plan.yaml", "--json").json["ok"]


def test_a_pin_counts_from_one_and_must_name_a_part(cli, shop):
    pinned = cli("plan", "check the stock", "--pin", "1=find_order", "--json")
    assert pinned.json["plan"]["steps"][0]["skill"] == "shop/find_order"
    assert "no part 2" in cli("plan", "check the stock", "--pin", "2=find_order").err


def test_check_reports_every_finding_with_a_fix(cli, shop):
    Path("plan.yaml").write_text("steps: [{id: a, skill: shop/fax}, {id: b, skill: find_order}]")
    outcome = cli("check", "plan.yaml", "--json")
    assert (outcome.status, outcome.json["ok"]) == (2, False)
    assert {finding["step"] for finding in outcome.json["findings"]} == {"a", "b"}
    plain = cli("check", "plan.yaml").out
    assert all(finding["fix"] and finding["fix"] in plain for finding in outcome.json["findings"])


@pytest.mark.parametrize(
    ("tokens", "unwanted"),
    [
        (["--help"], {"prefect", "onnxruntime", "numpy", "pydantic"}),
        (["run", "--help"], {"prefect", "onnxruntime"}),
        (["check", "plan.yaml"], {"prefect", "onnxruntime"}),
        (["search", "check the stock"], {"prefect"}),
        (["plan", "check the stock"], {"prefect"}),
    ],
)
def test_a_command_imports_only_what_it_needs(process, shop, tokens, unwanted):
    Path("plan.yaml").write_text("steps: [{id: a, skill: check_stock}]")
    outcome = process(*tokens, python=["-X", "importtime"])
    imported = set(re.findall(r"\| +(\w+)", outcome.err))
    assert outcome.status == 0
    assert "cyclopts" in imported
    assert not imported & unwanted
