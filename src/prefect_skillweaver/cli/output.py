"""Where the command line writes: answers to standard output, and everything else to standard error."""

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Markup is off, so that brackets and colons in users' text are only ever text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def reserve_stdout() -> None:
    """Keep standard output for answers. What skills or their child processes print goes to standard error."""
    sys.stdout.flush()
    stdout.file = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def release_stdout() -> None:
    """Undo `reserve_stdout`, for a protocol that guards standard output itself."""
    os.dup2(stdout.file.fileno(), 1)
    sys.stdout = sys.__stdout__


def interactive() -> bool:
    """Whether there is a person to ask."""
    return sys.stdin is not None and sys.stdin.isatty() and stderr.file.isatty()


def text(*parts: str | tuple[str, str] | Text) -> Text:
    """Strings, or pairs of a string and a style, as one text. Control characters are shown, never obeyed."""

    def visible(part: str) -> str:
        return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], part.replace("\r\n", "\n"))

    joined = Text()
    for part in parts:
        if isinstance(part, tuple):
            joined.append(visible(part[0]), part[1])
        else:
            joined.append(visible(part) if isinstance(part, str) else part)
    return joined


def say(*parts: str | tuple[str, str] | Text, to: Console = stdout) -> None:
    """Print a line. The terminal wraps it, so that a path or a command can be copied whole."""
    to.print(text(*parts), soft_wrap=True)


def table(headers: Iterable[str], rows: Iterable[Iterable[Text]]) -> Table:
    """A plain table, whose long cells fold and lose nothing."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        grid.add_column(text(header), overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def emit(data: Any) -> None:
    """Print one line of strict JSON, in which NaN and the infinities are null."""
    try:
        line = json.dumps(data, allow_nan=False)
    except ValueError:
        line = json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None))
    try:
        print(line, file=stdout.file, flush=True)
    except BrokenPipeError:
        stdout.on_broken_pipe()


def warn(message: str) -> None:
    say(("Warning: ", "bold yellow"), message, to=stderr)


def error(message: str, *, as_json: bool) -> None:
    if as_json:
        emit({"error": {"message": message}})
    else:
        say(("Error: ", "bold red"), message, to=stderr)
