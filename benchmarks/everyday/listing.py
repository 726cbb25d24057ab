"""Rebuild skills.jsonl from the servers in mcp.json: `python -m benchmarks.everyday.listing [MCP_CONFIG]`.

Each server is started over stdio and asked for its tools. None is called. `uvx` and `npx` must be on the path.
Servers inherit few environment variables, so behind a proxy or a private index, give a config that passes yours.
"""

import json
import sys
from pathlib import Path

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

FOLDER = Path(__file__).parent


def entry(skill: Skill) -> str:
    fields = {
        "name": skill.id,
        "description": skill.description,
        "input_schema": skill.input_schema,
        "output_schema": skill.output_schema,
        "annotations": skill.hints,
        "category": skill.category,
    }
    return json.dumps({key: value for key, value in fields.items() if value})


def main() -> None:
    with Library(sys.argv[1] if sys.argv[1:] else FOLDER / "mcp.json") as library:
        if library.problems:
            sys.exit("\n".join(f"{problem.source}: {problem.message}" for problem in library.problems))
        entries = [entry(skill) for skill in library.skills.values()]
    (FOLDER / "skills.jsonl").write_text("".join(f"{line}\n" for line in entries), encoding="utf-8")
    print(f"{len(entries)} skills")


if __name__ == "__main__":
    main()
