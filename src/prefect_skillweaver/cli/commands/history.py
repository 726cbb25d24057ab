"""`skillweaver history`"""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.options import Options
from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import InputError
from prefect_skillweaver.speculation import inspection
from prefect_skillweaver.speculation.history import history_path, owner_of

_PLAIN = Options()


def history(
    *,
    principal: Annotated[str | None, Parameter(metavar="NAME")] = None,
    everyone: Annotated[bool, Parameter(name="--all")] = False,
    clear: bool = False,
    config: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    options: Options = _PLAIN,
) -> None:
    """Show or clear what speculation has learned. With --json, every stored value is shown.

    Args:
        principal: Whose history; by default the OS user's. A deployment's is deployment:ID.
        everyone: The history of every principal.
        clear: Delete it. The next runs are slower, and no different.
        config: The config; by default ./skillweaver.toml.
    """
    if everyone and principal is not None:
        raise InputError("--all and --principal contradict each other. Give one of them.")
    settings = Config.load(config or (CONFIG_NAME if Path(CONFIG_NAME).exists() else None))
    path, owner = history_path(settings.home), None if everyone else owner_of(principal)
    if clear:
        inspection.clear(path, owner)
    kept = inspection.observations(path, None)
    shown = [one for one in kept if owner in (None, one.owner)]
    if options.json:
        output.emit({"path": str(path), "cleared": clear, "observations": [asdict(one) for one in shown]})
    else:
        _show(shown)
        output.say("Cleared. " * clear, f"{output.count(len(shown), 'observation')} in {path}")
        if others := len(kept) - len(shown):
            output.say((f"Other principals have {others:,}. --principal NAME or --all selects them.", "dim"))
    if clear and (storage := settings.speculation.history_storage):
        output.warn(f"The next run restores the copy in {storage}. Delete its skillweaver-history-*.json files too.")


def _show(observations: list[inspection.Observation]) -> None:
    counts = Counter((one.subject, one.kind) for one in observations)
    latest = {(one.subject, one.kind): one.seen for one in observations}
    rows = [
        [subject, inspection.KINDS.get(kind, kind), f"{count:,}", latest[subject, kind][:16].replace("T", " ")]
        for (subject, kind), count in sorted(counts.items())
    ]
    if rows:
        cells = ([output.text(cell) for cell in row] for row in rows)
        output.stdout.print(output.table(["skill or place", "what is kept", "count", "last seen"], cells))
