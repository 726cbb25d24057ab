import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.flows import load_flow_from_entrypoint, safe_load_flow_from_entrypoint
from prefect.states import AwaitingRetry
from prefect.utilities.templating import find_placeholders

from prefect_skillweaver import Plan
from prefect_skillweaver.errors import PlanError
from prefect_skillweaver.flows.generate_code import FlowFile

AWKWARD = 'a "b" \'c\' """ `d` {{ $HOME }} {0} \\n \\\n\t\x00 \u2028 \u2019 주문 $(e) """"'


def load(entrypoint):
    return load_flow_from_entrypoint(entrypoint, use_placeholder_flow=False)


def write_plan(**keys):
    step = {"id": "ticket", "skill": "shop/create_ticket", "arguments": {"title": "x"}}
    Plan.from_dict({"steps": [step], **keys}).save("plan.yaml")
    return "plan.yaml"


def awkward_plan():
    parameters = {
        "title": {"type": "string", "default": AWKWARD, "description": AWKWARD * 4},
        "from": {"type": "string", "default": 'say "hi"'},
        "user id": {"type": "integer"},
        "PLAN": {"type": "number", "default": 1e22},
        "tags": {"type": "array", "items": {"enum": ["x" * 40, "y" * 40]}, "default": ["x" * 40]},
        "size": {"enum": [f"size number {n}" for n in range(9)], "default": "size number 1"},
        "mode": {"enum": ["a", "b"], "default": None},
        "extra": {"type": "object", "default": {"a": [1]}},
    }
    step = {"id": "ticket", "skill": "shop/create_ticket", "arguments": {"title": {"$param": "title"}}}
    return write_plan(name=AWKWARD, request=AWKWARD + " long" * 50 + "주문" * 99, parameters=parameters, steps=[step])


def test_the_flow_is_typed_and_gives_the_plans_results(generate, prefect_api):
    flow = load(generate("late-orders.yaml")["entrypoint"])

    assert flow.name == "late-orders"
    assert flow.parameters.properties["email"]["type"] == "string"
    assert flow.parameters.properties["email"]["default"] == "ana@example.com"
    assert flow(email="ben@example.com")["tickets"] == ["ticket: Order B-8 is late"]


def test_users_text_stays_text(generate, prefect_api):
    generated = generate(awkward_plan())
    flow = load(generated["entrypoint"])

    assert flow(user_id=7) == {"ticket": f"ticket: {AWKWARD}"}
    assert not find_placeholders([flow.name, flow.description, generated["deployment"]])


@pytest.mark.parametrize("width", ["88", "120"])
def test_the_files_are_lint_clean_and_formatted(generate, width):
    for words in ([awkward_plan()], ["late-orders.yaml"], [write_plan()], ["--on-request", "--skills", "shop.py"]):
        generate(*words)
    for words in (["check", "--select", "E,F,W,I,B,UP,SIM,C4,RET,PIE,PTH,RUF,N"], ["format", "--diff"]):
        # N803 is for the parameter PLAN, whose capitals are the user's.
        ignore = ["--ignore", "N803"] if words[0] == "check" else []
        command = [sys.executable, "-m", "ruff", *words, *ignore, "--isolated", "--line-length", width, "flows"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@settings(max_examples=60)
@given(st.lists(st.text() | st.text("\"'\\\n {}#"), min_size=3, max_size=3))
def test_any_text_survives_in_the_code(texts):
    request, default, description = texts
    parameters = {"note": {"type": "string", "default": default, "description": description}}
    plan = Plan.from_dict({"request": request, "parameters": parameters, "steps": [{"id": "a", "skill": "b"}]})

    tree = ast.parse(FlowFile("a", "a", plan, request or None, ()).text())

    assert Plan.loads(next(node.value.value for node in tree.body if isinstance(node, ast.Assign))) == plan
    (literal,) = tree.body[-1].args.defaults
    assert isinstance(literal, ast.Subscript) or literal.value == default


def test_importing_reads_no_config_and_opens_no_connection(generate, project):
    generate("late-orders.yaml")
    generate("--on-request")
    (project / "skillweaver.toml").unlink()
    script = """
import runpy, sys
seen = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and seen.append(event))
runpy.run_path("flows/late_orders.py"), runpy.run_path("flows/on_request.py")
print(seen + [name for name in ("onnxruntime", "faiss", "mcp", "shop") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_prefect_can_read_the_flow_from_its_syntax_alone(generate):
    flow = safe_load_flow_from_entrypoint(generate("late-orders.yaml")["entrypoint"])
    assert (flow.name, list(flow.parameters.properties)) == ("late-orders", ["email", "queue"])


@pytest.mark.parametrize("option", [("--config", "skillweaver.toml"), ("--skills", "shop.py")])
def test_a_moved_project_runs_from_any_folder(generate, project, tmp_path, prefect_api, option):
    entrypoint = generate(write_plan(), option[0], project / option[1])["entrypoint"]
    os.chdir(tmp_path)
    moved = shutil.move(project, tmp_path / "moved")

    assert load(f"{moved}/{entrypoint}")() == {"ticket": "ticket: x"}
    assert str(tmp_path) not in (moved / "flows/plan.py").read_text() + (moved / "prefect.yaml").read_text()


def test_a_skill_that_changes_later_stops_the_run(generate, project, prefect_api):
    entrypoint = generate(write_plan())["entrypoint"]
    (project / "shop.py").write_text("def create_ticket(subject: str) -> None: ...")

    with pytest.raises(PlanError, match="- argument title"):
        load(entrypoint)()


def test_a_run_that_outlives_its_flow_file_keeps_its_plan_and_values(generate, prefect_api):
    Path("north.gate").write_text("broken")
    Path("south.gate").write_text("open")
    first = load(generate("gated.yaml", "-p", "gate=north")["entrypoint"])
    edit = "parameters:\n  added: {type: string, default: x}"
    Path("gated.yaml").write_text(Path("gated.yaml").read_text().replace("parameters:", edit))
    second = load(generate("gated.yaml", "-p", "gate=south")["entrypoint"])

    with get_client(sync_client=True) as client:
        run = client.create_flow_run_from_deployment(client.create_deployment(client.create_flow(first), "outlived"))
        assert run_flow(first, flow_run=run, parameters={}, return_type="state").is_failed()
        Path("north.gate").write_text("open")
        client.set_flow_run_state(run.id, AwaitingRetry(), force=True)
        run_flow(second, flow_run=client.read_flow_run(run.id), parameters={})

    assert Path("north.log").read_text().split() == ['"before"', '"beyond"']
    assert not Path("south.log").exists()


def test_a_file_of_the_first_format_still_runs(project, prefect_api):
    shutil.copytree(Path(__file__).parent / "format_1", project / "flows")
    assert load("flows/kept.py:kept")(tags=["b"]) == {"ticket": 'ticket: ["b"]'}
    assert load("flows/kept.py:kept")() == {"ticket": 'ticket: ["a"]'}


@pytest.mark.parametrize("name", ["email", "prefect", "shop", "list", "flow", "import"])
def test_a_name_never_hides_a_module(generate, name):
    assert generate(write_plan(), "--name", name)["entrypoint"] == f"flows/{name}_flow.py:{name}_flow"


def test_two_plans_never_share_a_file(generate):
    assert len({generate(write_plan(), "--name", name)["entrypoint"] for name in ("주문", "조회", "a-b")}) == 3
    assert "another name" in generate(write_plan(), "--name", "a_b", refused=True)


def test_a_changed_plan_updates_its_flow(generate):
    generate("late-orders.yaml")
    assert set(generate("late-orders.yaml")["files"].values()) == {"unchanged"}

    generated = generate("late-orders.yaml", "-p", "queue=00420")

    assert generated["files"] == {"flows/late_orders.py": "updated", "prefect.yaml": "unchanged"}
    assert load(generated["entrypoint"]).parameters.properties["queue"]["default"] == "00420"


def test_a_hand_edit_is_replaced_only_by_force(generate):
    generate("late-orders.yaml")
    path = Path("flows/late_orders.py")
    path.write_text(path.read_text() + "# mine\n")

    assert "--force" in generate("late-orders.yaml", "--pool", "other", refused=True)
    generate("late-orders.yaml", "--force")
    assert "# mine" not in path.read_text()


def test_windows_line_ends_are_no_edit(generate):
    generate("late-orders.yaml")
    path = Path("flows/late_orders.py")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate("late-orders.yaml")["files"][path.as_posix()] == "unchanged"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "plan file"),
        (["gated.yaml", "--on-request"], "plan file"),
        (["missing.yaml"], "Cannot read"),
        (["gated.yaml", "--cron", "every day"], "not a cron expression"),
        (["gated.yaml", "--cron", "0 6 * * *"], "-p gate=VALUE"),
        (["gated.yaml", "-p", "gaet=1"], "no parameter gaet"),
        (["gated.yaml", "--pool", "{{ $TOKEN }}"], "work pool's name"),
        (["gated.yaml", "--name", "/"], "no letter"),
        (["--on-request", "--skills", "missing.py"], "missing.py"),
    ],
)
def test_bad_input_writes_nothing(generate, words, cause):
    assert cause in generate(*words, refused=True)


def test_a_guess_is_not_deployed(generate):
    assert "guess" in generate(write_plan(status="unsure"), refused=True)


def test_the_commands_that_remain_name_what_a_run_needs(generate):
    assert generate("gated.yaml", "--pool", "night shift")["commands"] == [
        "prefect work-pool create 'night shift' --type process",
        "prefect --no-prompt deploy --name gated",
        "prefect worker start --pool 'night shift'",
        "prefect deployment run gated/gated --param gate=VALUE",
    ]


def test_the_repositorys_own_files_are_up_to_date(generate, project):
    repository = Path(__file__).parents[2]
    for name in ("flows", "src/prefect_skillweaver/starter"):
        shutil.copytree(repository / name, project / name)
    for name in ("prefect.yaml", "skillweaver.toml"):
        shutil.copy(repository / name, project)

    for words in (["flows/sales_report.yaml"], ["--on-request", "--name", "route-request"]):
        assert set(generate(*words)["files"].values()) == {"unchanged"}
