"""The grammar that the planner knows by rule: where a clause may start, what is negated, and what comes first."""

from dataclasses import dataclass
from itertools import pairwise, takewhile

from prefect_skillweaver.router.words import FUNCTION_WORDS, SENTENCE_ENDS, Reading

_JOINERS = {"and", "then", "but", "before", "after", "once", "while", "followed", "plus", "without", "&", "also"}
_JOINERS |= {"along", "don't", "dont"}
_PAUSES = SENTENCE_ENDS | {",", ":", ">", "→", "-", "—"}
_OPENER_WORDS = """now afterwards afterward subsequently additionally furthermore moreover following followed second
secondly third firstly once while meanwhile plus kindly help assist just i'd i'm let's let done go ahead parallel
simultaneously later you've proceed hey hi ok okay pls quickly along well"""
_OPENERS = FUNCTION_WORDS - {"the", "a", "an", "what", "which", "who", "how"} | set(_OPENER_WORDS.split())
_SETTINGS = {"in", "for", "using", "from", "with", "on", "at"}
_NEGATIONS = {"don't", "dont", "never", "without"}
_BACK_REFERENCES = {"that", "this", "which", "it", ","}


@dataclass(frozen=True)
class Clause:
    span: range
    head: int
    """The position of its first word that is not a connective: in an order, the verb."""
    lead: tuple[str, ...]
    """The connectives before that word."""
    condition: range = range(0)
    """The "if ..." that stands before it."""


def clause_at(reading: Reading, span: range) -> Clause:
    def first_content(start: int, otherwise: int) -> int:
        rest = range(start, span.stop)
        return next((at for at in rest if not _is_opener(reading, at)), otherwise)

    head = first_content(span.start, span[-1])
    lead = tuple(reading.lower(position) for position in range(span.start, head))
    pause = next((at for at in range(head, min(head + 7, span.stop - 1)) if reading.lower(at) in (",", ":")), None)
    if pause and (_SETTINGS & set(lead[-1:] + lead[:1]) or reading.words[head].kind == "path"):
        # "In /srv/shop, stage ...": the action comes after the setting.
        head = first_content(pause, head)
    elif reading.words[head].kind == "path":
        head = first_content(head + 1, head)
    return Clause(span, head, lead)


def _is_opener(reading: Reading, position: int) -> bool:
    word = reading.words[position]
    is_verb = word.lower == "go" and reading.lower(position + 1) != "ahead"
    return word.kind == "mark" or (word.lower in _OPENERS and not is_verb)


def pieces(reading: Reading) -> list[Clause]:
    """The request, cut at every place where a new action could start."""
    starts, has_content, depth = [0], False, 0
    last_content = max((i for i, word in enumerate(reading.words) if word.is_content), default=0)
    for position, word in enumerate(reading.words[: last_content + 1]):
        joins = word.lower in _JOINERS or (word.lower, reading.lower(position + 1)) in (("as", "well"), ("do", "not"))
        if has_content and not depth and word.kind != "mark" and (joins or reading.lower(position - 1) in _PAUSES):
            starts.append(position)
            has_content = False
        has_content |= word.is_content and word.lower not in _OPENERS
        depth = 0 if word.lower in SENTENCE_ENDS else max(0, depth + (word.lower in "[{") - (word.lower in "]}"))
    return [clause_at(reading, range(start, stop)) for start, stop in pairwise([*starts, len(reading.words)])]


def is_negated(reading: Reading, piece: Clause) -> bool:
    head, following = reading.lower(piece.head), reading.lower(piece.head + 1)
    if {"i", "we", "they", "it", "that", "which", "if"} & set(piece.lead[-2:]) and following not in ("want", "need"):
        return False  # "I don't know the id" forbids nothing.
    return head in _NEGATIONS or (head == "not" and "do" in piece.lead) or (head, following) == ("no", "need")


def is_condition(reading: Reading, piece: Clause, following: Clause) -> bool:
    """Whether it reads "if it is late," and so governs the piece that follows."""
    opening = (*piece.lead, reading.lower(piece.head))
    joined = reading.lower(piece.span[-1]) == "," or following.lead[:1] == ("then",)
    return joined and bool({"if", "unless"} & set(opening))


def wording(reading: Reading, clause: Clause) -> str:
    """A clause without the connectives and punctuation around it."""
    span = range(clause.condition.start if clause.condition else clause.span.start, clause.span.stop)
    start = next(at for at in span if at == clause.head or reading.lower(at) not in ("and", "then", "but", ",", ";"))
    last = next(at for at in reversed(span) if at == clause.head or reading.lower(at) not in (",", ".", ";", "\n"))
    return reading.text(range(start, last + 1))


def in_order(reading: Reading, clauses: list[Clause]) -> list[Clause]:
    """Undo "before you B, A", "B after A" and "B, but first A"."""
    ordered = list(clauses)
    for position, (first, second) in enumerate(pairwise(clauses)):
        joint = reading.lower(second.span.start - 1)
        closes = position + 2 == len(clauses) or reading.lower(second.span.stop - 1) != ","
        opens = position == 0 or reading.lower(first.span.start - 1) in SENTENCE_ENDS or "before" in first.lead[1:]
        same_sentence = joint not in SENTENCE_ENDS
        if _subordinate(first, "before") and opens and same_sentence:
            rest = takewhile(lambda c: reading.lower(c.span.start - 1) not in SENTENCE_ENDS, clauses[position + 1 :])
            ordered.remove(first)
            ordered.insert(position + len(list(rest)), first)
        elif (
            ((_subordinate(second, "after") or _subordinate(second, "once")) and same_sentence and closes)
            or ("before" in second.lead and not _subordinate(second, "before"))
            or {"but", "first"} <= set(second.lead)
        ):
            ordered[position], ordered[position + 1] = ordered[position + 1], ordered[position]
    return ordered


def _subordinate(clause: Clause, conjunction: str) -> bool:
    """Whether the clause opens with the conjunction and says what it means, unlike "after that"."""
    if conjunction not in clause.lead:
        return False
    return not set(clause.lead[clause.lead.index(conjunction) + 1 :]) & (_BACK_REFERENCES | {"done"})
