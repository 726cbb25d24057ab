"""`init` in a project that already has skills: a config for its sources, and proposals from its servers' hints."""

import glob
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefect_skillweaver.cli import output, prompts
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.mcp.source import McpServer, servers_in
from prefect_skillweaver.skills.survey import Found

_ADVICE = """
# A skill counts as a write, and is confirmed before it runs, until you say otherwise: with @skill(...), or here.
# With `max_age = 30` (seconds for which a result is as good as new), a read may also start early.
"""
_PROPOSED = "# Their servers say that these tools only read. Servers get this wrong: uncomment those that you trust.\n"


def adopt(folder: Path, found: Sequence[Found], *, yes: bool, as_json: bool) -> dict[str, Any]:
    """Write a config if there is none, and otherwise show what it lacks. Returns what was found and done."""
    path = folder / CONFIG_NAME
    existed = os.path.lexists(path)
    config = Config.load(path) if existed else Config(root=folder)
    named = [(folder / source).resolve() for source in config.sources]
    new = [item for item in found if not any(map((folder / item.path).resolve().is_relative_to, named))]
    asking = output.interactive() and not as_json
    if not as_json:
        _show_found(folder, found)
    files = [folder / item.path for item in found if item.has_servers]
    started = bool(files) and (yes or (asking and _may_start(files, config)))
    proposed = _hinted(files, config) if started else []
    accepted = bool(proposed) and asking and not (yes or existed) and _accepts(proposed)
    tables = "".join(_table(skill_id, accepted) for skill_id in proposed)
    if not existed:
        _create(path, _sources(found) + _ADVICE + (_PROPOSED if proposed and not accepted else "") + tables)
    if not as_json:
        _show_outcome(path, new if existed else None, proposed, accepted)
        if files and not started:
            output.say("No server was started. `init --yes` starts them, and proposes read_only entries.")
    return {
        "created": [] if existed else [CONFIG_NAME],
        "sources": [asdict(item) for item in found],
        "proposed_read_only": proposed,
    }


def _may_start(files: Sequence[Path], config: Config) -> bool:
    """A project's MCP config may come from anyone, and starting a server runs its command."""
    output.say("\nThe servers can say which of their tools only read. Asking runs or contacts:", to=output.stderr)
    for server in (server for file in files for server in servers_in(file.name, file, config)):
        if isinstance(server, McpServer) and (launch := server.launch):
            target = launch.redact(launch.url or " ".join([launch.command, *launch.args]))
            output.say((f"  {server.name}  ", "bold"), target, to=output.stderr)
    return prompts.confirm("Ask them?")


def _hinted(files: Sequence[Path], config: Config) -> list[str]:
    """The tools that claim to only read, and of which the config has not yet said either way."""
    with Library(*files, config=config) as library, activity("Asking the servers"):
        library.refresh()
        skills, problems = library.skills.values(), library.problems
    for problem in problems:
        if problem.source != CONFIG_NAME:
            output.warn(f"{problem.source}: {problem.message}")
    undecided = [skill for skill in skills if "read_only" not in skill.policy.model_fields_set]
    return [skill.id for skill in undecided if skill.hints.get("readOnlyHint") is True and skill.id.isprintable()]


def _accepts(proposed: Sequence[str]) -> bool:
    output.say("\nThese say that they only read, and would then run without confirmation:", to=output.stderr)
    output.say("  ", ", ".join(proposed), to=output.stderr)
    return prompts.confirm("Accept all? If not, they are written as comments, to accept one by one.")


def _quoted(text: str) -> str:
    """Printable text as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def _table(skill_id: str, accepted: bool) -> str:
    mark = "" if accepted else "# "
    return f"\n{mark}[skills.{_quoted(glob.escape(skill_id))}]\n{mark}read_only = true\n"


def _sources(found: Sequence[Found]) -> str:
    lines = [
        f"  # {_quoted(item.path)},  # {item.caution}\n" if item.caution else f"  {_quoted(item.path)},\n"
        for item in found
        if item.path.isprintable()
    ]
    return f"# Where the skills come from, relative to this file.\nsources = [\n{''.join(lines)}]\n"


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as cause:
        raise InputError(f"Cannot write {path}: {cause.strerror}. Check the folder.") from cause


def _show_found(folder: Path, found: Sequence[Found]) -> None:
    output.say("Sources of skills in ", (str(folder), "bold"), "\n")
    width = max(len(item.path) for item in found)
    for item in found:
        note = (f"left out: {item.caution}", "yellow") if item.caution else (item.holds, "dim")
        output.say(f"  {item.path:{width}}  ", note)


def _show_outcome(path: Path, unlisted: Sequence[Found] | None, proposed: Sequence[str], accepted: bool) -> None:
    if unlisted is None:
        output.say(("\n  + ", "green"), path.name, "\n")
        if proposed and not accepted:
            output.say(f"It proposes read_only for {output.count(len(proposed), 'tool')}. Uncomment those you trust.")
        return
    output.say(f"\n{path.name} is already there, and is left as it is.")
    if names := [_quoted(item.path) for item in unlisted if not item.caution]:
        output.say("You could add to its sources: ", ", ".join(names))
    if proposed:
        output.say("These tools say that they only read. Add those that you trust:")
        output.say("".join(_table(skill_id, accepted=True) for skill_id in proposed))
