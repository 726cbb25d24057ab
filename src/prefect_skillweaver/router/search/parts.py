"""The texts to search by. One vector of a long request blurs its sub-tasks, so each is also searched apart."""

import re
from dataclasses import dataclass

TEXT_LIMIT = 8_000
"""Characters of a request that count, once long literals are left out."""
PART_LIMIT = 16
SHORTEST_PART = 3
LONGEST_WORD = 100

_BREAK = re.compile("[.?!;,] +|[\n。？！；]+| (?:and then|and|then|그리고) ", re.IGNORECASE)  # noqa: RUF001
_WORD = re.compile(r"[!#-&*+\-./0-9:=?-Z\\^_a-z~]+")
"""A run of ASCII that could be a literal, without the quotes and brackets around it."""
_URL = re.compile(r"(?:https?://|www\.).+")
_EMAIL = re.compile(r"[^@]+@[\w-]+\.[\w.]+")
_ROOTED = re.compile(r"(?:[~.]{0,2}/|[A-Za-z]:\\)\w.*")
_SUFFIX = re.compile(r".*\w\.(\w{1,8})")
_FILE_TYPES = re.compile(
    "csv|tsv|jsonl?|ya?ml|toml|xml|md|txt|log|pdf|docx?|xlsx?|pptx?|parquet|png|jpe?g|html?|py|zip"
)
_PLEASE = re.compile(r"(?:해 ?)?(?:줘요?|줄래요?|주세요|주십시오|주시겠어요)\b")
"""The endings that make a Korean verb a request. Multilingual encoders take them for a message to be sent."""
_DESTINATION = re.compile(r"\b(?:sav|writ|stor|export|output|creat|generat)|\b(?:to|into|as) ?\W?$", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    whole: str
    """The request, with each literal named by its kind: a path's own words say nothing of the skill."""
    stated: tuple[str, ...]
    """Its clauses, if it has several."""
    implied: tuple[str, ...]
    """What its literals call for without saying so: a file must be read or written, and a URL fetched."""


def parts_of(request: str) -> Parts:
    implied: dict[str, None] = {}

    def replaced(word: re.Match[str]) -> str:
        text = word[0].rstrip(".?!:")
        return kind(text, word.start()) + word[0][len(text) :]

    def kind(text: str, start: int) -> str:
        if _URL.fullmatch(text):
            implied["fetch url"] = None
            return "url"
        if len(text) > LONGEST_WORD and not _ROOTED.fullmatch(text):
            return ""
        suffix = _SUFFIX.fullmatch(text)
        if suffix and (_ROOTED.fullmatch(text) or _FILE_TYPES.fullmatch(suffix[1].lower())):
            clause = _BREAK.split(request[max(0, start - 200) : start])[-1]
            implied["write file contents" if _DESTINATION.search(clause) else "read file contents"] = None
            return f"{suffix[1]} file"
        if _ROOTED.fullmatch(text):
            return f"{text.rstrip('/').rpartition('/')[2]} directory"
        return "email address" if _EMAIL.fullmatch(text) else text

    whole = _PLEASE.sub("", _WORD.sub(replaced, request)).strip()[:TEXT_LIMIT] or request[:TEXT_LIMIT]
    return Parts(whole, _clauses(whole), tuple(implied))


def _clauses(text: str) -> tuple[str, ...]:
    clauses: list[str] = []
    for piece in filter(str.strip, _BREAK.split(text)):
        # A word or two, such as an item of a list, is no task of its own.
        if clauses and (len(clauses) == PART_LIMIT or (piece.isascii() and len(piece.split()) < SHORTEST_PART)):
            clauses[-1] += f" {piece}"
        else:
            clauses.append(piece)
    return tuple(clauses) if len(clauses) > 1 else ()
