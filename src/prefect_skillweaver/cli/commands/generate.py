"""`skillweaver generate`"""

import os
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions, pairs
from prefect_skillweaver.config.settings import CONFIG_NAME
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.flows.generate import Generated, describe, for_deployment, write
from prefect_skillweaver.plan.checker import require_runnable
from prefect_skillweaver.plan.model import Plan


def generate(
    file: Path | None = None,
    /,
    *,
    pool: Annotated[str | None, Parameter(metavar="NAME")] = None,
    cron: Annotated[str | None, Parameter(metavar="EXPR")] = None,
    name: Annotated[str | None, Parameter(metavar="NAME")] = None,
    parameters: Annotated[list[str] | None, Parameter(name=["--param", "-p"], metavar="NAME=VALUE")] = None,
    on_request: bool = False,
    force: bool = False,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Write a plan as flows/<name>.py, with its entry in prefect.yaml. Calls no skill.

    Args:
        file: The plan, in YAML or JSON.
        pool: The work pool; for a new entry, by default `skillweaver`.
        cron: Run it on this schedule, in UTC.
        name: The name of the flow and of its deployment; by default the plan's.
        parameters: A new default for one of the plan's parameters. Repeatable.
        on_request: In place of a plan, write a flow that takes a request and routes it at run time.
        force: Replace what was edited by hand.
    """
    if bool(file) == on_request or (on_request and parameters):
        raise InputError("Give either a plan file, as `plan -o FILE` saves it, or --on-request, which takes no -p.")
    plan = _load(file) if file else None
    with options.library() as library:
        if plan:
            with activity("Checking the plan"):
                findings = require_runnable(plan, library)
            for finding in findings:
                if finding.severity == "warning":
                    output.warn(str(finding))
            plan = for_deployment(plan, library, pairs(parameters, "-p NAME=VALUE"))
        else:
            with activity("Loading the skills"):
                library.require_skills()
    config = options.config or (Path(CONFIG_NAME) if library.config.file else None)
    flow = describe(name or (plan.name if plan else "on-request"), plan, config, options.skills or ())
    generated = write(flow, library.config.home, pool=pool, cron=cron, force=force)
    for path in (library.config.file, *library.sources):
        if isinstance(path, Path) and not path.resolve().is_relative_to(Path.cwd()):
            output.warn(f"{os.path.normpath(path)} is outside this folder, so each worker needs its own copy.")
    if generated.entry.builds_without_pull:
        output.warn("No `pull` step was added, as your `build` may move the code. Check that workers can find it.")
    _show(generated, as_json=options.json)
    return 0


def _load(file: Path) -> Plan:
    """A plan with no name takes its file's, so that two such plans make two flows."""
    plan = Plan.load(file)
    return plan if "name" in plan.model_fields_set else plan.model_copy(update={"name": file.stem})


def _show(generated: Generated, *, as_json: bool) -> None:
    pool, deployment = generated.entry.pool, f"{generated.flow.name}/{generated.entry.name}"
    values = [word for name in generated.required for word in ("--param", f"{name}=VALUE")]
    steps = [
        (["work-pool", "create", pool, "--type", "process"], "unless it exists"),
        (["--no-prompt", "deploy", "--name", generated.entry.name], ""),
        (["worker", "start", "--pool", pool], "keeps running"),
        (["deployment", "run", deployment, *values], "or wait for the schedule" if generated.entry.scheduled else ""),
    ]
    commands = {shlex.join(["prefect", *words]): note for words, note in steps}
    if as_json:
        names = {"deployment": deployment, "entrypoint": generated.entrypoint, "pool": pool}
        output.emit(names | {"files": generated.changes, "commands": list(commands)})
        return
    for path, change in generated.changes.items():
        output.say((f"{change:10}", "dim" if change == "unchanged" else "green"), (path, "bold"))
    output.say("\nNext, in this folder, with PREFECT_API_URL set to your server (`prefect server start` starts one):\n")
    for command, note in commands.items():
        output.say("  ", (command, "bold"), (f"  # {note}" if note else "", "dim"))
