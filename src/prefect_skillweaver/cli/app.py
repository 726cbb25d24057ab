"""The table of commands, and the one place where an error becomes a message and an exit status."""

import logging
import os
from collections.abc import Sequence
from itertools import takewhile

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from prefect_skillweaver.cli import output
from prefect_skillweaver.errors import InputError, SkillweaverError

INTERRUPTED = 130

# A command is imported only when it is used, from `commands/<name>.py`.
COMMANDS = {
    "init": "Write a config for the skills in a project, or a starter project.",
    "skills": "List the skills, and anything that did not load.",
    "search": "Rank the skills for a text.",
    "plan": "Route a request and show its plan. Calls no skill.",
    "check": "Find everything that is wrong with a plan file.",
    "run": "Run a request or a plan file as a Prefect flow.",
    "resume": "Go on with a run that failed, was killed or waits for a person.",
    "generate": "Write a plan as a flow file, with its entry in prefect.yaml.",
    "eval": "Measure routing on labelled requests.",
    "replay": "Show what speculation would save on recorded traces.",
    "history": "Show or clear what speculation has learned.",
    "serve": "Serve the router to an MCP client.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("prefect-skillweaver")


def _app() -> App:
    app = App(
        name="skillweaver",
        help="Turn a request in plain words into a checked Prefect flow.",
        help_epilogue="New here? `skillweaver init demo` writes a project and prints a command to try.",
        help_format="plaintext",
        version=_version,
        console=output.stdout,
        default_parameter=Parameter(negative=(), show_default=False),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        function = "evaluate" if name == "eval" else name
        app.command(f"{__package__}.commands.{name}:{function}", name=name, help=summary, sort_key=position)
    return app


def invoke(tokens: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    # Read from the raw words, since they must also apply when the rest does not parse.
    flags = set(takewhile(lambda token: token != "--", tokens))
    as_json, verbose = bool(flags & {"--json", "--json=true"}), bool(flags & {"--verbose", "-v"})
    _configure_logs(verbose)
    try:
        return _dispatch(tokens)
    except KeyboardInterrupt as interrupt:
        output.error(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]), as_json=as_json)
        return INTERRUPTED
    except Exception as error:
        if verbose:
            output.stderr.print_exception()
        if isinstance(error, SkillweaverError):
            output.error(str(error), as_json=as_json)
            return error.exit_status
        output.error(f"Unexpected {type(error).__name__}: {error}. --verbose shows where it arose.", as_json=as_json)
        return 1


def _dispatch(tokens: Sequence[str]) -> int:
    try:
        command, bound, _ = _app().parse_args(tokens, print_error=False, exit_on_error=False, verbose=False)
    except CycloptsError as error:
        name = f" {tokens[0]}" if tokens and tokens[0] in COMMANDS else ""
        cause = str(error).strip()
        if isinstance(error, UnusedCliTokensError):
            cause = f"There are words left over: {' '.join(error.unused_tokens or ())}. Put a request in quotes."
        raise InputError(f"{cause} See `skillweaver{name} --help`.") from None
    return command(*bound.args, **bound.kwargs) or 0


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.warn(record.getMessage())


def _configure_logs(verbose: bool) -> None:
    """Show the product's own warnings. Prefect's logs still reach the server, but not the terminal."""
    if not verbose:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logger = logging.getLogger("prefect_skillweaver")
    logger.handlers, logger.propagate = [_Warnings(logging.WARNING)], False
