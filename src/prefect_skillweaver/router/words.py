"""A request as words, with quoted text, paths, URLs, dates and numbers each kept whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from text_to_num import text2num

from prefect_skillweaver.router.encoder import Encoder
from prefect_skillweaver.router.network import Array

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_FEW = r"(?:\d{1,4}|an?|one|two|three|four|five|six|seven|ten)"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_QUOTED = r"""(?<!\w)(?:"[^"]{0,2000}"|“[^”]{0,2000}”|`[^`]{0,2000}`|['\u2018].{0,500}?['\u2019](?!\w))"""
_SHAPES = {
    "quoted": _QUOTED,
    "sql": r"(?:SELECT|INSERT INTO|UPDATE(?= \S+ SET)|DELETE FROM|(?:CREATE|DROP|ALTER) TABLE|select(?= \*| count\())"
    r" (?:'[^'\n]{0,500}'|[^\n;]){1,2000}?(?=,? (?:and then|then|and (?:save|write|show|list|post|send|run))\b"
    r"|,? (?:on|against|in) (?:the|my|our) |[.?]?(?:[\n;]|$)|\. )",
    "url": r"[a-zA-Z]{2,12}://[^\s<>\"]*[^\s<>\".,;:!?)']",
    "email": r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "date": rf"\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?|\d\d?/\d\d?/\d{{4}}"
    rf"|(?i:{_MONTH} {_DAY},? \d{{4}}|{_DAY} (?:of )?{_MONTH},? \d{{4}})\b",
    "relative": rf"(?i:today|tomorrow|yesterday|(?:next|last) (?:week|month|year|{_WEEKDAY})"
    rf"|{_FEW} (?:hour|day|week|month|year)s? (?:ago|from now))\b(?!['\u2019./-]\w)",
    "time": r"(?i:\d\d?(?::\d\d)? ?(?:[ap]m\b|[ap]\.m\.)|noon\b|midnight\b)|\d\d?:\d\d(?::\d\d)?",
    "path": r"(?:[A-Za-z]:\\|~?/|\.\.?/|[\w.*-]{1,200}/)[\w./\\*~@+-]*[\w/*]|[\w*-][\w.*-]{0,200}\.[A-Za-z]\w{1,7}\b"
    r"|(?<!\S)\.[a-z]\w[\w.-]*\w",
    "number": r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?(?!\w|[-.]\w)",
    "code": r"[#@]\w[\w-]*|(?=[\w~.-]{0,80}?(?:\d|_))\w+(?:[-.~]\w+)*",
    "word": r"\w+(?:[-'\u2019]\w+)*",
    "mark": r"\n|[<>!=]=|\S",
}
_WORD = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _SHAPES.items()))
LITERALS = frozenset({"quoted", "sql", "url", "email", "date", "relative", "time", "path", "number", "code"})
KINDS = (*_SHAPES, "name")
_FUNCTION_WORDS = """a an the and or but then of to in on at by for from with into as is are was were be been it its
this that these those them they their there i me my we our us you your please can could would should will want need like
also so if do does did has have had what which who how about using via after before finally next first lastly
everything anything something"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
PRONOUNS = frozenset({"it", "them", "that", "this", "those", "these", "result", "results", "its", "their", "there"})
SENTENCE_ENDS = frozenset({".", "?", "!", ";", "\n"})
_COMPARISONS = {
    "not": "not exclude excluding except omit skip skipping ignore ignoring isn't aren't other ne neq !=",
    "above": "above over greater more higher exceeds exceeding gt >",
    "below": "below under less fewer lower lt <",
}
# The encoder reads a bounded number of tokens, and its cost grows with their square.
_WINDOW = 96


@dataclass(frozen=True)
class Word:
    text: str
    lower: str
    kind: str
    start: int
    end: int

    @property
    def is_content(self) -> bool:
        return self.kind != "mark" and (self.lower not in FUNCTION_WORDS or (self.kind == "name" and self.text != "I"))


@dataclass(frozen=True)
class Reading:
    """A request, its words, and what the encoder made of each word in its context."""

    request: str
    words: Sequence[Word]
    states: Array

    def text(self, span: range) -> str:
        return self.request[self.words[span[0]].start : self.words[span[-1]].end]

    def lower(self, position: int) -> str:
        """A word in lower case, or nothing beyond either end."""
        return self.words[position].lower if 0 <= position < len(self.words) else ""

    def gist(self, span: range) -> str:
        """The text without its quoted values and addresses, which say nothing about the action."""
        text = " ".join(filter(None, map(_gist, self.words[span.start : span.stop]))) or self.text(span)
        # Tools spell these as one word.
        return re.sub(r"(?i)\b(check(?= out\b)|roll(?= back\b)) (\w+)", r"\1\2", text)


def _gist(word: Word) -> str:
    if word.kind == "path":
        extension = re.search(r"\.([A-Za-z]\w*)$", word.text)
        return f"{extension[1]} file" if extension else "path"
    if word.kind == "sql":
        return f"{' '.join(word.text.split()[: 1 + word.text.startswith('CREATE')])} SQL query"
    if word.kind == "quoted":
        inner = _WORD.match(word.text[1:-1])
        return _gist(Word(inner[0], "", "sql", 0, 0)) if inner and inner.lastgroup == "sql" else "text"
    return {"url": "URL", "email": "email address", "mark": ""}.get(word.kind, word.text)


def split_words(request: str) -> list[Word]:
    words: list[Word] = []
    for match in _WORD.finditer(_without_numbering(request)):
        kind, text = str(match.lastgroup), match[0]
        opens_sentence = not words or words[-1].text in ".?!\n"
        if kind == "word" and text[0].isupper() and (not opens_sentence or text[1:] != text[1:].lower()):
            kind = "name"
        if kind == "word" and text.lower() != "one" and spelt_number(text) is not None:
            kind = "number"
        words.append(Word(text, text.lower().replace("\u2019", "'"), kind, match.start(), match.end()))
    return words


def _without_numbering(request: str) -> str:
    """The request with the "1." and "2." of a list as semicolons, at the same length. Quoted text stays."""
    count = 0

    def blank(match: re.Match[str]) -> str:
        nonlocal count
        if match["item"] != str(count + 1):
            return match[0]
        count += 1
        return ";".ljust(len(match[0]))

    is_list = re.search(r"(^|[\n:]) {0,8}1[.)] ", request)
    return re.sub(rf"{_QUOTED}|(?<!\S)(?P<item>\d\d?)[.)] ", blank, request) if is_list else request


@lru_cache(maxsize=65_536)
def comparison(word: str) -> str | None:
    """Which way a word compares: `exclude` and `neq` both say "not"."""
    return next((way for way, words in _COMPARISONS.items() if word.lower() in words.split()), None)


@lru_cache(maxsize=65_536)
def spelt_number(text: str) -> int | None:
    try:
        return int(text2num(text, "en"))
    except ValueError:
        return None


def read(request: str, encoder: Encoder) -> Reading:
    words = split_words(request)
    windows = [words[start : start + _WINDOW] for start in range(0, len(words), _WINDOW)]
    encoded = encoder.token_states([request[window[0].start : window[-1].end] for window in windows])
    states = []
    for window, (offsets, tokens) in zip(windows, encoded, strict=True):
        starts, ends = (np.asarray(offsets).reshape(-1, 2) + window[0].start).T
        inside = np.array([(starts < word.end) & (ends > word.start) & (ends > starts) for word in window], np.float32)
        states.append(unit(inside @ tokens))
    return Reading(request, words, np.concatenate(states))


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-12), np.float32)


@lru_cache(maxsize=65_536)
def spaced(name: str) -> str:
    """`getUser_id` as `get user id`."""
    return " ".join(
        re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name))
    ).lower()


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    root = re.sub(r"(?<=\w\w\w)(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$|(?<=^id|^pr)s$", "", word.lower())
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", root)


@lru_cache(maxsize=65_536)
def stems(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in spaced(text).split() if word not in FUNCTION_WORDS)


def share(part: frozenset[str], whole: frozenset[str]) -> float:
    """How much of `part` is in `whole`."""
    return len(part & whole) / (len(part) or 1)


def jaccard(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / (len(first | second) or 1)
