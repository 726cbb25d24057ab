"""`skillweaver init`"""

import os
import shlex
import shutil
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.adoption import adopt
from prefect_skillweaver.cli.options import NO_OPTIONS, Options
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.skills.survey import survey

EXAMPLE = "load the sales data, total it by region and make a chart report"
FILES = {
    "skillweaver.toml": "where the skills come from",
    "tools.py": "the skills; add your own functions here",
    "sales.csv": "made-up sales to try them on",
}


def init(directory: Path = Path(), /, *, yes: bool = False, options: Options = NO_OPTIONS) -> int:
    """Write a config for the skills in a project or, where there are none, a starter project. Overwrites nothing.

    Args:
        directory: The project's folder; by default this one.
        yes: Start the project's MCP servers without asking, to propose read_only entries from their hints.
    """
    folder = directory.expanduser().absolute()
    config = [] if folder == Path.cwd() else ["--config", str(folder / "skillweaver.toml")]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    found = survey(folder)
    if not all(_is_starter(folder, item.path) for item in found):
        outcome = adopt(folder, found, yes=yes, as_json=options.json)
        command = join([*_launcher(), "skills", *config])
        if options.json:
            output.emit({"directory": str(folder), **outcome, "command": command})
        else:
            output.say("\nLoad the sources, and see their skills:\n\n  ", (command, "bold cyan"), "\n")
        return 0
    created = _write(folder)
    command = join([*_launcher(), "run", *config, "--yes", EXAMPLE])
    if options.json:
        output.emit({"directory": str(folder), "created": created, "command": command})
        return 0
    output.say("The starter project is in ", (str(folder), "bold"), "\n")
    for name, purpose in FILES.items():
        mark = ("  + ", "green") if name in created else ("  = ", "dim")
        output.say(mark, f"{name:18}", (purpose if name in created else "already there", "dim"))
    output.say("\nRun its example, which writes report.html:\n\n  ", (command, "bold cyan"), "\n")
    return 0


def _starter(name: str) -> bytes:
    return (resources.files("prefect_skillweaver") / "starter" / name).read_bytes()


def _is_starter(folder: Path, name: str) -> bool:
    return name in FILES and os.access(folder / name, os.R_OK) and (folder / name).read_bytes() == _starter(name)


def _write(folder: Path) -> list[str]:
    try:
        missing = [name for name in FILES if not os.path.lexists(folder / name)]
        # Half a starter beside someone's own files would not run its example, so none is written.
        if others := [name for name in FILES if name not in missing and not _is_starter(folder, name)]:
            raise InputError(
                f"{folder} already has its own {' and '.join(others)}, so nothing was written. "
                "Name a new folder, as in `skillweaver init demo`."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in missing:
            with (folder / name).open("xb") as file:
                file.write(_starter(name))
    except OSError as cause:
        raise InputError(f"Cannot write to {cause.filename}: {cause.strerror}. Name another folder.") from cause
    return missing


def _launcher() -> list[str]:
    """The words that start this very installation from the person's own shell."""
    installed = (Path(str(file.locate())).resolve() for file in metadata.files("prefect-skillweaver") or ())
    script = next((path for path in installed if path.stem == "skillweaver" and path.suffix in ("", ".exe")), None)
    if script is None:
        return [sys.executable, "-m", "prefect_skillweaver"]
    # `uv run` and `uvx` set UV, and put the script on the PATH of this process alone.
    found = None if "UV" in os.environ else shutil.which("skillweaver")
    return ["skillweaver" if found and Path(found).resolve() == script else str(script)]
