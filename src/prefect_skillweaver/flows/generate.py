"""Writing a flow file and its entry in `prefect.yaml`: both, or neither."""

import builtins
import hashlib
import re
import site
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.files import MEGABYTE, read_text, write_text
from prefect_skillweaver.flows.generate_code import GLOBALS, FlowFile, is_unedited
from prefect_skillweaver.flows.generate_entry import FILE, Entry, with_entry
from prefect_skillweaver.flows.signature import identifier
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.drift import with_schemas
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.discovery import anchored
from prefect_skillweaver.skills.library import Library

Change = Literal["created", "updated", "unchanged"]


@dataclass(frozen=True)
class Generated:
    flow: FlowFile
    entry: Entry
    entrypoint: str
    changes: dict[str, Change]
    """By path, relative to the project."""
    required: list[str]
    """The parameters that each run must be given."""


def for_deployment(plan: Plan, library: Library, defaults: Mapping[str, Any]) -> Plan:
    """The plan with new defaults, and with a record of each skill, so that a run can tell when one has changed."""
    given = {name: schema for name, schema in plan.parameters.items() if name in defaults or "default" in schema}
    # For an unknown name, the whole list lets the error say which there are.
    known = given if defaults.keys() <= given.keys() else plan.parameters
    values = parameter_values(plan.model_copy(update={"parameters": known}), defaults)
    parameters = plan.parameters | {name: plan.parameters[name] | {"default": values[name]} for name in defaults}
    schemas = with_schemas(plan, library).schemas | plan.schemas
    return plan.model_copy(update={"parameters": parameters, "schemas": schemas})


def describe(name: str, plan: Plan | None, config: Path | None, sources: Sequence[str]) -> FlowFile:
    """The flow file for a plan, in the project in the working folder."""
    # What is left is safe as a flow's and a deployment's name, and holds nothing that Prefect would fill in.
    if not (name := re.sub(r"[^\w.]+", "-", name).strip("-.")[:100]):
        raise InputError("The flow's name has no letter or digit. Give one with --name.")
    named = [source if isinstance(anchored(source, Path.cwd()), str) else _portable(Path(source)) for source in sources]
    return FlowFile(name, _module_name(name), plan, _portable(config) if config else None, tuple(named))


def _module_name(name: str) -> str:
    module = identifier(name, "plan").lower().rstrip("_")[:50]
    if not name.isascii():
        module += f"_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    # Prefect puts `flows/` first on the import path, where `email.py` would hide the real one.
    found = PathFinder.find_spec(module, [str(Path.cwd()), *site.getsitepackages()])
    taken = (found and found.origin) or module in sys.stdlib_module_names | GLOBALS or hasattr(builtins, module)
    return f"{module}_flow" if taken or identifier(module, "plan") != module else module


def _portable(path: Path) -> str:
    """Relative if it is inside the project, and otherwise as the user gave it."""
    if path.is_absolute() and (folder := path.parent.resolve()).is_relative_to(Path.cwd()):
        path = folder.relative_to(Path.cwd()) / path.name
    return path.as_posix()


def write(flow: FlowFile, home: Path, *, pool: str | None, cron: str | None, force: bool) -> Generated:
    """Write both files in the working folder. Whatever is refused is refused before either is touched."""
    _require_valid(pool, cron)
    path = f"flows/{flow.function}.py"
    entrypoint = f"{path}:{flow.function}"
    with FileLock(home / "generate.lock"):
        limits = {path: 32 * MEGABYTE, FILE: MEGABYTE}
        before = {name: read_text(Path(name), limit=limit) for name, limit in limits.items() if Path(name).exists()}
        if path in before and not force:
            _require_replaceable(path, before[path], flow)
        entry = with_entry(before.get(FILE, ""), flow.name, entrypoint, pool=pool, cron=cron, force=force)
        required = [each.name for each in flow.parameters if each.required and each.name not in entry.parameters]
        if entry.scheduled and required:
            raise InputError(
                f"A scheduled run has nobody to ask for {', '.join(required)}. "
                + (f"Give it a default with -p {required[0]}=VALUE." if flow.plan else "Schedule a saved plan instead.")
            )
        changes = {
            name: _save(name, before.get(name), text) for name, text in ((path, flow.text()), (FILE, entry.text))
        }
    return Generated(flow, entry, entrypoint, changes, required)


def _require_valid(pool: str | None, cron: str | None) -> None:
    if pool is not None and (not pool.strip() or not pool.isprintable() or re.search("[/%&<>{}]", pool)):
        raise InputError(f"{pool!r} cannot be a work pool's name. Leave out / % & < > and braces.")
    if cron is not None:
        from prefect.client.schemas.schedules import CronSchedule

        try:
            CronSchedule(cron=cron)
        except ValueError:
            raise InputError(f'{cron!r} is not a cron expression. Write one in quotes, as "0 6 * * *".') from None


def _require_replaceable(path: str, text: str, flow: FlowFile) -> None:
    if not is_unedited(text):
        raise InputError(
            f"{path} was written or edited by hand, so nothing was changed. "
            "Add --force to replace it, or write another flow with --name."
        )
    if not flow.is_named_in(text):
        raise InputError(f"{path} holds a flow with another name. Choose a name with --name, or replace it by --force.")


def _save(name: str, before: str | None, text: str) -> Change:
    if text == before:
        return "unchanged"
    # A file that has Windows' line ends keeps them, or every line would show in a diff.
    crlf = before is not None and b"\r\n" in Path(name).read_bytes()
    write_text(Path(name), text.replace("\n", "\r\n") if crlf else text)
    return "created" if before is None else "updated"
