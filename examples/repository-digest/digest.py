"""The one skill that the MCP servers do not supply."""

import textwrap
from datetime import datetime
from pathlib import Path

from prefect_skillweaver import skill


@skill(idempotent=True)
def write_digest(now: datetime, commits: str, status: str, folder: Path) -> str:
    """Write a repository's digest as Markdown, one file a day, and return its path."""
    lines = [f"# Digest of {now:%A %Y-%m-%d, %H:%M}"]
    for title, text in {"The last 24 hours": commits, "Working tree": status}.items():
        # As an indented block, whatever a commit message holds stays text.
        lines += [f"## {title}", textwrap.indent(text.strip(), "    ")]
    path = folder / f"{now:%Y-%m-%d}.md"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    return str(path)
