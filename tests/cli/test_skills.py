import json
import sys
from pathlib import Path

SERVER = Path(__file__).parents[1] / "skills" / "wire_server.py"
CONFIG = """
sources = ["shop.py", "mcp.json"]
[skills."*/find_order"]
max_age = 30
[skills."*/echo"]
read_only = true
max_age = 30
[servers.wide]
concurrency = 2
"""


def test_each_skill_is_shown_with_its_source_effect_and_types(cli, shop):
    entry = {"command": sys.executable, "args": ["-S", str(SERVER)]}
    Path("mcp.json").write_text(json.dumps({"servers": {"wide": entry, "narrow": entry}}))
    Path("skillweaver.toml").write_text(CONFIG)
    shown = cli("skills").out
    for line in [
        "shop  Python",
        "shop/find_order  reads, may start early",
        "(order_id: str) → dict",
        "hints read-only",
    ]:
        assert line in shown
    early = [skill["id"] for skill in cli("skills", "--json").json["skills"] if skill["may_start_early"]]
    assert early == ["shop/find_order", "wide/echo"]
    Path("tools.json").write_text('[{"name": "added"}]')
    assert "wide/added" in cli("skills").out
