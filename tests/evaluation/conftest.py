import json
from pathlib import Path

import pytest

from prefect_skillweaver.cli import app


def _skill(name, description, category, **parameters):
    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)[:1]}
    return {"name": name, "description": description, "category": category, "input_schema": schema}


SKILLS = [
    _skill("shop/find_order", "Look up an order by its id.", "shop", order_id="string"),
    _skill("shop/refund_order", "Refund an order.", "shop", order_id="string", reason="string"),
    _skill("mail/send_email", "Send an e-mail message.", "mail", to="string", body="string"),
    _skill("weather/get_forecast", "Get the weather forecast for a city.", "weather", city="string", days="integer"),
    _skill("weather/get_alerts", "List storm warnings for a city.", "weather", city="string"),
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("skills.jsonl").write_text("".join(json.dumps(skill) + "\n" for skill in SKILLS))
    Path("skillweaver.toml").write_text('sources = ["skills.jsonl"]\n[skills."weather/*"]\nread_only = true\n')


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command line in this process: its exit status, and all that it printed to each stream."""
    monkeypatch.setattr(app, "_configure_logs", lambda verbose: None)
    return lambda *tokens: (app.invoke(tokens), *capsys.readouterr())


@pytest.fixture
def measure(command):
    """The results of `eval --json` on some cases, one for each method."""

    def run(cases, *options):
        Path("cases.yaml").write_text(cases, encoding="utf-8")
        status, out, _ = command("eval", "cases.yaml", "--json", "--misses", "99", *options)
        assert status == 0, out
        return [json.loads(line) for line in out.splitlines()]

    return run
