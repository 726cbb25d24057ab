"""Putting users' text into Markdown so that it stays text."""

import re

from prefect_skillweaver.values import shorten


def text(value: str, length: int = 500) -> str:
    """One line, for a paragraph or a table cell."""
    line = shorten(" ".join(value.split()), length)
    return re.sub(r"[\\`*_\[\]<>|&~#!$@]|:(?=//)|(?<=www)\.", lambda mark: f"\\{mark[0]}", line)


def block(value: str, language: str = "") -> str:
    """A code block whose fence is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", value))])
    return f"{fence}{language}\n{value}\n{fence}"
