"""Requests in plain words, from routing to results, on a real Prefect server."""

import csv
import json
import shutil
import subprocess
import sys
from collections import Counter
from importlib.resources import files

import pytest

import prefect_skillweaver
from prefect_skillweaver import Router
from prefect_skillweaver.errors import RoutingError

STARTER = files("prefect_skillweaver") / "starter"
SALES = list(csv.DictReader((STARTER / "sales.csv").read_text().splitlines()))


def totals(key, amount="revenue", where=lambda row: True):
    sums = Counter()
    for row in filter(where, SALES):
        sums[row[key]] += float(row[amount])
    return sums


def column(rows, key, amount):
    return {row[key]: row[amount] for row in rows}


@pytest.fixture(scope="module")
def starter():
    return Router.from_config(str(STARTER / "skillweaver.toml"))


@pytest.fixture(autouse=True)
def folder(prefect_api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_public_names_load():
    assert all(getattr(prefect_skillweaver, name) for name in prefect_skillweaver.__all__)


ORDERS = Counter(row["product"] for row in SALES)
READS = [
    ("Read the sales data and sum it up by product", "product", "revenue", totals("product")),
    ("load sales.csv, then total the units by month", "month", "units", totals("month", "units")),
    ("Open the sales data and count the orders for each product.", "product", "count", ORDERS),
    (
        "load the sales table and work out the average revenue per product",
        "product",
        "revenue",
        {name: total / ORDERS[name] for name, total in totals("product").items()},
    ),
    (
        "load the sales data, keep only the rows for West, and total them by product",
        "product",
        "revenue",
        totals("product", where=lambda row: row["region"] == "West"),
    ),
    (
        "First load the sales data. Next aggregate it by region. Finally take the top 2.",
        "region",
        "revenue",
        dict(totals("region").most_common(2)),
    ),
    ("After loading the sales data, total it by month", "month", "revenue", totals("month")),
]


@pytest.mark.parametrize(("request_text", "key", "amount", "expected"), READS, ids=[case[0] for case in READS])
def test_requests_that_read(starter, request_text, key, amount, expected):
    *_, last = starter.route(request_text)().values()
    assert column(last, key, amount) == pytest.approx(dict(expected), abs=0.01)


REPORTS = [
    (
        "Please load the sales data, total it by month, plot it and save the report to months.html",
        "months.html",
        totals("month"),
    ),
    (
        "read sales.csv; filter to Laptop; sum by region; write an HTML report",
        "report.html",
        totals("region", where=lambda row: row["product"] == "Laptop"),
    ),
    (
        'Get the sales data, group it by product and create a report titled "What sells"',
        "report.html",
        totals("product") | Counter({"What sells": 1}),
    ),
]


@pytest.mark.parametrize(("request_text", "name", "expected"), REPORTS, ids=[case[0] for case in REPORTS])
def test_requests_that_write_a_report(starter, folder, request_text, name, expected):
    with pytest.raises(RoutingError, match="allow_writes=True"):
        starter.route(request_text)
    starter.route(request_text, allow_writes=True)()
    page = (folder / name).read_text()
    assert all(label in page for label in expected)
    assert f"{max(expected.values()):,.2f}".removesuffix(".00") in page


def test_a_request_that_no_skill_serves_is_refused(starter):
    with pytest.raises(RoutingError, match="fax"):
        starter.route("load the sales data and fax it to the auditors", allow_writes=True)


def test_a_request_across_the_git_server_and_a_python_skill(folder):
    git = [shutil.which("git"), "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for message in ("Plant the seed", "Water it", "Harvest"):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", message], check=True)
    server = {"command": sys.executable, "args": ["-m", "mcp_server_git"]}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"git": server}}))

    def save_note(text: str, path: str) -> str:
        """Save text to a file."""
        (folder / path).write_text(text)
        return path

    router = Router("mcp.json", save_note)
    with router.library:
        router.route(f"show the last 2 commits in {folder} and save them to digest.txt", allow_writes=True)()
    digest = (folder / "digest.txt").read_text()
    assert ("Harvest" in digest, "Water it" in digest, "Plant the seed" in digest) == (True, True, False)


def test_a_request_in_which_two_prefect_tasks_pass_a_dataframe(folder):
    (folder / "visits.csv").write_text("page,seconds\nhome,3\nhome,3\ndocs,9\n")
    (folder / "frames.py").write_text(
        "import pandas as pd\nfrom prefect import task\n\n"
        '@task\ndef read_table(path: str) -> pd.DataFrame:\n    """Read a CSV file."""\n'
        "    return pd.read_csv(path)\n\n"
        "@task\ndef drop_duplicates(frame: pd.DataFrame) -> pd.DataFrame:\n    return frame.drop_duplicates()\n"
    )
    results = Router("frames.py").route("read visits.csv and remove the duplicates", allow_writes=True)()
    assert [len(frame) for frame in results.values()] == [3, 2]
