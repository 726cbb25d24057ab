"""Setting one value in a YAML file that a person keeps. Unlike a dumper, this leaves every other line as it is."""

import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import yaml

from prefect_skillweaver.plan import document

Place = Sequence[str | int]
"""Keys and indexes from the top. An index one past the end adds an item."""


class LayoutError(ValueError):
    """The value cannot be set without changing something else, as through an anchor or inside braces."""


def get(data: Any, place: Place) -> Any:
    """The value at a place, or None."""
    for part in place:
        try:
            data = data[part]
        except (LookupError, TypeError):
            return None
    return data


def put(text: str, place: Place, value: Any, *, comment: str = "") -> str:
    """The text with a value set, and a comment at the end of its last line."""
    text = text if text.endswith("\n") or not text else f"{text}\n"
    wanted = _with(document.loads(text), place, value)
    edited = _edit(text, place, value, f"  # {comment}" if comment else "")
    try:
        if document.loads(edited) == wanted:
            return edited
    except ValueError as cause:
        raise LayoutError from cause
    raise LayoutError


def _with(data: Any, place: Place, value: Any) -> Any:
    """A copy that shares nothing along the way to the value, as an alias would."""
    if not place:
        return value
    part, inner = place[0], _with(get(data, place[:1]), place[1:], value)
    if isinstance(part, int):
        items = data if isinstance(data, list) else []
        return [*items[:part], inner, *items[part + 1 :]]
    return (data if isinstance(data, dict) else {}) | {part: inner}


def _edit(text: str, place: Place, value: Any, comment: str) -> str:
    node, column = yaml.compose(text, Loader=yaml.SafeLoader), -2
    if node is None or not node.value:
        return text + _lines(_with(None, place, value), 0, comment)
    while place and (child := _child(node, place[0])):
        column, node, place = _column(text, node), child, place[1:]
    value = _with(None, place, value)
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        column = _column(text, node)
        end = _end_of_block(text, node, column)
        return text[:end] + _lines(value, column, comment) + text[end:]
    before, (rest, _, after) = text[: node.start_mark.index].rstrip(" "), text[node.end_mark.index :].partition("\n")
    if isinstance(value, str):
        return f"{before} {json.dumps(value, ensure_ascii=False)}{rest.rstrip()}{comment}\n{after}"
    return f"{before}{rest}\n{_lines(value, column + 2, comment)}{after}"


def _child(node: yaml.Node, part: str | int) -> yaml.Node | None:
    if isinstance(node, yaml.MappingNode):
        return next((value for key, value in node.value if key.value == part), None)
    return get(node.value, [part]) if isinstance(node, yaml.SequenceNode) else None


def _column(text: str, node: yaml.Node) -> int:
    """Where a collection's keys or dashes stand. Its own mark may be on an anchor before them."""
    if isinstance(node, yaml.MappingNode):
        return int(node.value[0][0].start_mark.column)
    dash = re.compile(r"^( *)-\s", re.MULTILINE).search(text, node.start_mark.index - node.start_mark.column)
    return len(dash[1]) if dash else 0


def _end_of_block(text: str, node: yaml.Node, column: int) -> int:
    """After the block's last line, and before the blank lines and comments that lead into what follows."""
    lines = text[: text.rfind("\n", 0, node.end_mark.index) + 1].splitlines(keepends=True)
    while re.fullmatch(rf"\s*| {{0,{column}}}#.*\n", lines[-1]):
        lines.pop()
    return sum(map(len, lines))


def _lines(value: Any, column: int, comment: str) -> str:
    return textwrap.indent(document.dumps(value).removesuffix("\n"), " " * column) + f"{comment}\n"
