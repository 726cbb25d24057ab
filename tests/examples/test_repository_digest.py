import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from prefect import get_client


@pytest.fixture
def repository(enter, tmp_path):
    """A repository with an old commit, a new one and an untracked file."""
    enter("repository-digest")
    folder = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", folder], check=True)
    for message, hours in (("Old work", 30), ("Fix the <b>login</b>\n\n# not a heading", 20)):
        date = (datetime.now(UTC) - timedelta(hours=hours)).isoformat(timespec="seconds")
        identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com", "-c", "commit.gpgsign=false"]
        command = ["git", *identity, "commit", "-q", "--allow-empty", "-m", message]
        subprocess.run(command, cwd=folder, env=os.environ | {"GIT_COMMITTER_DATE": date}, check=True)
    (folder / "notes.txt").touch()
    return folder


def assert_one_digest():
    [digest] = Path("digests").iterdir()
    text = digest.read_text(encoding="utf-8")
    assert all(part in text for part in (digest.stem, "Fix the <b>login</b>", "\n    # not a heading", "notes.txt"))
    assert "Old work" not in text


def test_the_plan_writes_the_last_days_commits(repository, skillweaver):
    skillweaver("run", "--plan", "plan.yaml", "-p", f"repository={repository}")
    assert_one_digest()


def test_the_generated_files_are_up_to_date(repository, skillweaver):
    files = skillweaver("generate", "plan.yaml", "--cron", "0 6 * * *")["files"]
    assert set(files.values()) == {"unchanged"}


@pytest.mark.heavy
def test_it_deploys_on_a_schedule_and_a_worker_runs_it(repository, prefect_api, tmp_path):
    def prefect(*words, folder=None):
        done = subprocess.run([sys.executable, "-m", "prefect", *words], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    pool = f"pool-{uuid.uuid4().hex[:6]}"
    entries = Path("prefect.yaml")
    entries.write_text(entries.read_text().replace("name: skillweaver", f"name: {pool}"))
    prefect("work-pool", "create", pool, "--type", "process")
    prefect("--no-prompt", "deploy", "--all")
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name("repository-digest/repository-digest")
        try:
            assert [(each.schedule.cron, each.active) for each in deployment.schedules] == [("0 6 * * *", True)]
            run = client.create_flow_run_from_deployment(deployment.id, parameters={"repository": str(repository)})
            prefect("worker", "start", "--pool", pool, "--run-once", folder=tmp_path)
            assert client.read_flow_run(run.id).state.is_completed()
        finally:
            client.delete_deployment(deployment.id)
    assert_one_digest()
