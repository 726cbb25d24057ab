import difflib
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prefect.deployments.base import create_default_prefect_yaml

FILE = Path("prefect.yaml")
ENTRY = {"name": "late-orders", "entrypoint": "flows/late_orders.py:late_orders"}

THEIRS = """\
# The team's deployments
name: shop   # odd spacing stays
definitions:
  pool: &pool
    name: 'big'
    job_variables: {env: {MODE: "{{ $MODE }}"}}

deployments:
    # first
    - name: etl
      entrypoint: etl.py:etl
      paused: no
      description: |
        Loads.
        # not a comment
      work_pool: *pool

# How workers get the code
pull:
- prefect.deployments.steps.git_clone:
    repository: https://example.com/shop.git
"""

LAYOUTS = {
    "theirs": THEIRS,
    "empty": "",
    "only comments": "# nothing yet",
    "only a marker": "---\n",
    "null": "deployments:\nname: shop\n",
    "null with a comment": "pull: null  # later\ndeployments: ~  # later\n",
    "empty list": "deployments: []\n",
    "dashes at the margin": "deployments:\n- name: etl\n  entrypoint: etl.py:etl\n  # tags: []\n# end",
    "end marker": "---\ndeployments:\n  - name: etl\n...\n",
    "anchored": "deployments: &all\n  - &etl\n    name: etl\n  - <<: *etl\n    name: copy\n",
    "entry in braces": "deployments:\n  - {name: etl, entrypoint: 'etl.py:etl'}\n",
    "indented": "  name: shop\n  deployments:\n    - name: etl\n",
}


def read():
    return yaml.safe_load(FILE.read_text())


def edit(old, new):
    assert old in FILE.read_text()
    FILE.write_text(FILE.read_text().replace(old, new))


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_an_entry_is_added_and_the_rest_is_kept(generate, text):
    FILE.write_text(text)
    before = read() or {}

    generate("late-orders.yaml", "--pool", "night", "--cron", "*/5 * * * *")

    after = read()
    entry = ENTRY | {"work_pool": {"name": "night"}, "schedules": [{"cron": "*/5 * * * *"}]}
    assert after.pop("deployments") == [*(before.pop("deployments", None) or []), entry]
    assert after["pull"]
    assert all(after[key] == value for key, value in before.items() if value)
    assert FILE.read_text().count("# later") == text.count("# later")


def test_no_line_of_theirs_changes(generate):
    FILE.write_bytes(THEIRS.replace("\n", "\r\n").encode())

    generate("late-orders.yaml")

    lines = FILE.read_bytes().decode().split("\r\n")
    assert {line[0] for line in difflib.ndiff(THEIRS.split("\n"), lines)} == {" ", "+"}
    assert lines[lines.index("# How workers get the code") + 1] == "pull:"


def test_the_file_of_prefect_init_is_filled_in(generate):
    create_default_prefect_yaml(".", name="shop")
    comments = [line for line in FILE.read_text().splitlines() if line.lstrip().startswith("#")]

    generate("late-orders.yaml")

    assert read()["pull"]
    assert read()["deployments"][-1]["name"] == "late-orders"
    assert comments
    assert all(comment in FILE.read_text() for comment in comments)


def test_a_pull_step_that_would_misplace_another_entrys_code_is_not_shared(generate):
    FILE.write_text("deployments:\n  - name: etl\n    work_pool: {job_variables: {image: shop}}\n")
    generate("late-orders.yaml")
    assert "pull" not in read()
    assert read()["deployments"][1]["pull"]


def test_a_project_that_builds_an_image_is_left_to_prefect(generate):
    FILE.write_text("build:\n  - prefect_docker.deployments.steps.build_docker_image: {dockerfile: auto}\n")
    generate("late-orders.yaml")
    assert "pull" not in FILE.read_text()


def test_a_new_pool_and_schedule_leave_the_other_edits(generate):
    generate("late-orders.yaml", "--pool", "a", "--cron", "0 6 * * *")
    FILE.write_text(FILE.read_text() + "        timezone: Europe/Paris  # ours\n    tags: [shop]\n")

    generate("late-orders.yaml", "--pool", "no", "--cron", "0 7 * * *")
    generate("late-orders.yaml", "--pool", "007")

    schedules = [{"cron": "0 7 * * *", "timezone": "Europe/Paris"}]
    assert read()["deployments"] == [ENTRY | {"work_pool": {"name": "007"}, "schedules": schedules, "tags": ["shop"]}]
    assert FILE.read_text().count("--pool") == FILE.read_text().count("# ours") == 1


@pytest.mark.parametrize(("old", "new"), [("name: night", "name: day"), ("0 6 *", "0 9 *")])
def test_an_edited_pool_or_schedule_is_replaced_only_by_force(generate, old, new):
    words = "late-orders.yaml", "--pool", "night", "--cron", "0 6 * * *"
    generate(*words)
    generated = read()
    edit(old, new)

    assert generate("late-orders.yaml")["files"]["prefect.yaml"] == "unchanged"
    assert "set by hand" in generate(*words, refused=True)
    generate(*words, "--force")
    assert read() == generated
    assert FILE.read_text().count("# from --") == 2


def test_a_renamed_entry_is_still_the_flows(generate):
    generate("late-orders.yaml")
    edit("name: late-orders", "name: production")
    assert generate("late-orders.yaml")["deployment"] == "late-orders/production"
    assert len(read()["deployments"]) == 1


def test_a_value_in_the_entry_lets_a_schedule_run(generate):
    generate("gated.yaml")
    FILE.write_text(FILE.read_text() + "    parameters: {gate: north}\n")
    assert generate("gated.yaml", "--cron", "0 6 * * *")["commands"][-1] == "prefect deployment run gated/gated"


OWN = "  - name: late-orders\n    entrypoint: ./flows/late_orders.py:late_orders\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("deployments:\n  - name: a\n bad", "line 3"),
        ("- name: a\n", "must be a mapping"),
        ("deployments: {name: a}\n", "is a list"),
        ("deployments: []\ndeployments: []\n", "stands twice"),
        ("deployments: [{name: etl}]\n", "block style"),
        ("deployments:\n  - name: late-orders\n    entrypoint: theirs.py:f\n", "--name"),
        (f"deployments:\n{OWN}    schedules:\n      - interval: 60\n", "a schedule of its own"),
        (f"deployments:\n  - name: etl\n    work_pool: &pool\n      name: big\n{OWN}    work_pool: *pool\n", "anchor"),
    ],
)
def test_a_file_that_cannot_be_changed_safely_is_left_alone(generate, text, cause):
    FILE.write_text(text)
    assert cause in generate("late-orders.yaml", "--pool", "night", "--cron", "0 6 * * *", "--force", refused=True)


def test_commands_at_once_lose_no_entry(project):
    command = [sys.executable, "-m", "prefect_skillweaver", "generate", "--on-request", "--skills", "shop.py", "--name"]
    processes = [subprocess.Popen([*command, f"desk-{number}"], stdout=subprocess.DEVNULL) for number in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(read()["deployments"]) == 3
