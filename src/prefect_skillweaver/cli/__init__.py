"""The `skillweaver` command."""

import os
import sys


def main() -> None:
    """The entry point of the process."""
    from prefect_skillweaver.cli import app, output

    # Prefect reports its own use as soon as it is imported.
    os.environ.setdefault("DO_NOT_TRACK", "1")
    output.reserve_stdout()
    sys.exit(app.invoke(sys.argv[1:]))
