import hashlib
import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

REFUNDS = ["Refunds are starting", "Refund order A-1", "Refund order A-3"]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_run_with_other_parameters_gives_their_results(site):
    words = "late-orders/late-orders", "--param", "email=ben@example.com", "--param", "queue=ben"
    run = re.search(r"UUID: (\S+)", site.command("prefect", "deployment", "run", *words))[1]

    assert re.fullmatch(r"late-orders \d{4}-\d\d-\d\d [\d:]+", site.wait(run)["name"])
    assert site.log("ben") == ["Order B-8 is late"]
    assert site.steps(run, 3) == {"customer": "Completed", "orders": "Completed", "tickets[0]": "Completed"}


def test_a_later_run_commits_an_early_read(site, committed_run):
    assert site.steps(committed_run, 4)["orders"] == "Committed"
    assert site.log("tickets") == ["Order A-1 is late", "Order A-3 is late"]


@pytest.fixture(scope="module")
def nightly(site):
    """A run that starts three days late, and the time that it was scheduled for."""
    due = datetime.now(UTC) - timedelta(days=3)
    site.wait(site.start("nightly", state={"type": "SCHEDULED", "state_details": {"scheduled_time": due.isoformat()}}))
    return due


def test_yesterday_is_the_day_before_the_run_was_due(site, nightly):
    assert site.log("days") == [f"{nightly - timedelta(days=1):%Y-%m-%d}"]
    assert [each["schedule"]["cron"] for each in site.deployment("nightly")["schedules"]] == ["0 6 29 2 *"]


def test_braces_in_a_plan_are_not_filled_in_by_prefect(site, nightly):
    deployment = site.deployment("nightly")
    assert site.environment["TEST_SECRET"] not in json.dumps(deployment)
    assert deployment["description"].replace("\\", "") == "Report on {{ $TEST_SECRET }} and {{ nothing }}"
    assert site.log("notes") == ['{{ $TEST_SECRET }} "quoted" `ticked`\nnext line']


def test_a_run_loads_no_router_and_starts_no_idle_server(site, nightly):
    modules = set(json.loads(site.log("modules")[0]))
    assert "prefect_skillweaver.flows.deployed_v1" in modules
    assert not modules & {"onnxruntime", "faiss", "tokenizers", "bm25s", "prefect_skillweaver.router.index"}
    assert site.log("idle-starts") == []


def test_the_uis_resume_call_approves_a_write(site):
    run = site.start("approved", queue="by-ui")
    assert site.wait(run, "PAUSED")["state_name"] == "Suspended"
    assert site.log("by-ui") == REFUNDS[:1]

    site.post(f"/flow_runs/{run}/resume", run_input={"approve_refunds": True})

    site.wait(run)
    assert site.log("by-ui") == REFUNDS


def test_resume_approves_a_write_from_another_folder(site, tmp_path):
    run = site.start("approved", queue="by-cli")
    site.wait(run, "PAUSED")

    report = site.skillweaver("resume", run, "--approve", "refunds", folder=tmp_path)

    assert report["state"] == "COMPLETED"
    assert report["results"]["refunds"] == ["ticket: Refund order A-1", "ticket: Refund order A-3"]
    assert site.log("by-cli") == REFUNDS


def test_the_uis_retry_repeats_no_write(site):
    (site.folder / "retry.gate").write_text("broken")
    run = site.start("gated", gate="retry")
    assert "the gate is broken" in site.wait(run, "FAILED")["state"]["message"]
    (site.folder / "retry.gate").write_text("open")

    state = {"type": "SCHEDULED", "name": "AwaitingRetry", "message": "Retry from the UI"}
    site.post(f"/flow_runs/{run}/set_state", state=state, force=True)

    site.wait(run)
    assert site.log("retry") == ["before", "beyond"]


def test_resume_finishes_a_run_whose_process_was_killed(site):
    run = site.start("gated", gate="kill")
    psutil.Process(site.eventually(lambda: site.log("kill-arrivals"))[0]["pid"]).kill()
    site.wait(run, "CRASHED")
    (site.folder / "kill.gate").write_text("open")

    assert site.skillweaver("resume", run)["state"] == "COMPLETED"
    assert site.log("kill") == ["before", "beyond"]
    assert site.log("kill-arrivals")[1]["worker"] in ("one", "two")


def test_the_uis_cancel_leaves_no_child_process(site):
    run = site.start("hanging")
    server = psutil.Process(site.eventually(lambda: site.log("hanging"))[0])
    flow = server.parent()

    site.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING", "name": "Cancelling"}, force=True)

    site.wait(run, "CANCELLED")
    site.eventually(lambda: not is_alive(flow.pid) and not is_alive(server.pid), seconds=90)
    assert site.log("never") == []


def test_runs_spread_over_the_workers(site):
    runs = [site.start("gated", gate="spread") for _ in range(2)]
    site.eventually(lambda: len(site.log("spread-arrivals")) == 2)
    (site.folder / "spread.gate").write_text("open")

    for run in runs:
        site.wait(run)
    assert {arrival["worker"] for arrival in site.log("spread-arrivals")} == {"one", "two"}
    assert site.log("spread") == ["before", "before", "beyond", "beyond"]


def test_a_routed_write_waits_for_approval(site, committed_run):
    before = site.log("tickets")
    run = site.start("on-request", request='create a support ticket with the title "Printer on fire"')
    site.wait(run, "PAUSED")
    (waiting,) = site.skillweaver("resume", run, status=3)["waiting"]
    assert (waiting["reason"], waiting["arguments"]["title"]) == ("approval", "Printer on fire")
    assert site.log("tickets") == before

    site.skillweaver("resume", run, "--approve", waiting["step"])

    assert site.log("tickets") == [*before, "Printer on fire"]


def test_a_worker_gets_a_servers_secret_from_its_block(site):
    token = "kept-in-a-block"
    # The server knows the block's type from the entry point alone.
    kind = site.get("/block_types/slug/skillweaver-mcp-server")
    schema, *_ = site.post("/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind["id"]]}})
    data = {"command": "python", "args": ["server.py", "vault"], "env": {"TOKEN": token}}
    block = site.post(
        "/block_documents/", name="vault", data=data, block_type_id=kind["id"], block_schema_id=schema["id"]
    )
    try:
        site.skillweaver("generate", "with_blocks/vault.yaml", "--config", "blocks.toml", "--pool", site.pool)
        site.command("prefect", "--no-prompt", "deploy", "--name", "vault")
        run = site.start("vault")
        site.wait(run)
    finally:
        site.send("DELETE", f"/block_documents/{block['id']}")

    assert site.log("vault") == [hashlib.sha256(token.encode()).hexdigest()]
    assert token not in json.dumps(
        [site.logs(run), site.deployment("vault"), (site.folder / "flows/vault.py").read_text()]
    )


def test_the_repositorys_own_flows_deploy_as_they_are(site, tmp_path):
    repository, pool = Path(__file__).parents[2], "skillweaver"
    for name in ("flows", "src/prefect_skillweaver/starter"):
        shutil.copytree(repository / name, tmp_path / name)
    for name in ("prefect.yaml", "skillweaver.toml"):
        shutil.copy(repository / name, tmp_path)
    site.command("prefect", "work-pool", "create", pool, "--type", "process", "--overwrite")
    site.command("prefect", "--no-prompt", "deploy", "--all", folder=tmp_path)

    run = site.start("sales-report", group_by="product", path="products.html")
    site.command("prefect", "worker", "start", "--pool", pool, "--run-once")

    site.wait(run)
    assert "product" in (tmp_path / "products.html").read_text()
    assert site.deployment("route-request")["parameter_openapi_schema"]["required"] == ["request"]
