"""The front matter of a SKILL.md file, as people write it.

Much of it is not valid YAML (`description: Rotate keys: staging first`), and other agents load it all the same. So
each entry is read apart: as YAML if it is that, and otherwise as the text that it is.
"""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

import yaml

SIZE_LIMIT = 64_000

_OPENING = re.compile(r"\s*---+[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:(?!//)""", re.MULTILINE)
_PAIRS = {"[": "]", "{": "}", '"': '"', "'": "'"}


class FrontMatterError(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


@dataclass(frozen=True)
class Entry:
    key: str
    line: int
    written: str

    def value(self) -> Any:
        """Text, or a list or mapping of texts: `no` and `007` stay as they are written."""
        try:
            return yaml.load(f"value: {self.written}", yaml.BaseLoader)["value"]
        except (yaml.YAMLError, RecursionError):
            text = self._plain()
        if text[:1] in _PAIRS and _PAIRS[text[0]] not in text[1:]:
            raise FrontMatterError(self.line, f"the {text[0]} after `{self.key}:` is never closed. Close it")
        return text

    def prose(self) -> str:
        """The value as a sentence, in which a colon, a bracket or a `#channel` is only text."""
        if self.written.lstrip()[:1] in (*_PAIRS, "|", ">") and isinstance(value := self.value(), str):
            return value.strip()
        return self._plain()

    def _plain(self) -> str:
        first, *rest = self.written.split("\n")
        return " ".join(" ".join([first, *(line for line in rest if not line.startswith("#"))]).split())


def split(text: str) -> tuple[dict[str, Entry], str]:
    """The entries of a file's front matter, by lower-case key with hyphens, and the text below it."""
    if not (opening := _OPENING.match(text)):
        raise FrontMatterError(1, "it has no front matter. Start it with `---`, a name, a description and `---`")
    first_line = opening[0].count("\n") + 1
    if not (closing := _CLOSING.search(text, opening.end(), opening.end() + SIZE_LIMIT)):
        reason = f"its front matter does not end within {SIZE_LIMIT:,} characters. Close it with a line of `---`"
        raise FrontMatterError(first_line - 1, reason)
    head = textwrap.dedent(text[opening.end() : closing.start()])
    keys = list(_KEY.finditer(head))
    entries: dict[str, Entry] = {}
    for position, match in enumerate(keys, 1):
        key, line = match[1].lower().replace("_", "-"), first_line + head.count("\n", 0, match.start())
        if key in entries and key in ("name", "description", "allowed-tools"):
            raise FrontMatterError(line, f"`{key}` is given twice. Remove one")
        entries[key] = Entry(key, line, head[match.end() : keys[position].start() if position < len(keys) else None])
    return entries, text[closing.end() :].strip()
