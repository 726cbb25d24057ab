"""Decompose: cut a request into clauses, one an action, in the order that they should happen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from prefect_skillweaver.router.network import Array, Network, row
from prefect_skillweaver.router.retrieve import Retriever
from prefect_skillweaver.router.words import FUNCTION_WORDS, LITERALS, Reading, stem

_JOINERS = {"and", "then", "but", "before", "after", "once", "while", "followed", "plus", "without", "&"}
_SENTENCE_ENDS = {".", "?", "!", ";", "\n"}
_OPENER_WORDS = """now afterwards afterward subsequently additionally furthermore moreover following followed second
secondly third firstly once while meanwhile plus kindly help assist just i'd i'm let's let done go ahead parallel
simultaneously later you've proceed"""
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


def clause_at(reading: Reading, span: range) -> Clause:
    def is_opener(position: int) -> bool:
        return reading.words[position].kind == "mark" or reading.lower(position) in _OPENERS

    head = next((position for position in span if not is_opener(position)), span[-1])
    lead = tuple(reading.lower(position) for position in range(span.start, head))
    comma = next((at for at in range(head, min(head + 6, span.stop - 1)) if reading.lower(at) == ","), None)
    if comma and _SETTINGS & set(lead):
        # "In /srv/shop, stage ...": the action comes after the setting.
        head = next((position for position in range(comma, span.stop) if not is_opener(position)), head)
    return Clause(span, head, lead)


def pieces(reading: Reading) -> list[Clause]:
    """The request, cut at every place where a new action could start."""
    starts, has_content = [0], False
    last_content = max((i for i, word in enumerate(reading.words) if word.is_content), default=0)
    for position, word in enumerate(reading.words[: last_content + 1]):
        after_mark = reading.lower(position - 1) in _SENTENCE_ENDS | {",", ":", ">", "→"}
        if has_content and word.kind != "mark" and (after_mark or word.lower in _JOINERS):
            starts.append(position)
            has_content = False
        has_content |= word.is_content and word.lower not in _OPENERS
    return [clause_at(reading, range(start, stop)) for start, stop in pairwise([*starts, len(reading.words)])]


def is_negated(reading: Reading, piece: Clause) -> bool:
    head = reading.lower(piece.head)
    return head in _NEGATIONS or (head == "not" and "do" in piece.lead)


def _takes_pronoun(reading: Reading, piece: Clause) -> bool:
    """Whether it reads "and fax it", which is an action even if no skill knows the verb."""
    is_plain = reading.words[piece.head].kind == "word" and not reading.lower(piece.head).endswith("ing")
    return (
        is_plain
        and piece.lead in (("and",), ("then",), ("and", "then"))
        and reading.lower(piece.head + 1) in ("it", "them")
    )


def cut_features(reading: Reading, parts: Sequence[Clause], retriever: Retriever, verbs: frozenset[str]) -> Array:
    """A row for each piece but the first: its wording, and how well it retrieves apart from the piece before."""
    dense, vectors = retriever.similarities([reading.gist(part.span) for part in parts])
    best, top = dense.max(axis=1), dense.argmax(axis=1)
    acts = [stem(reading.lower(part.head)) in verbs and reading.words[part.head].kind == "word" for part in parts]
    rows, opened = [], 0
    for right, (before, part) in enumerate(pairwise(parts), 1):
        left = right - 1
        mark = reading.lower(part.span.start - 1) if reading.words[part.span.start - 1].kind == "mark" else ""
        words = reading.words[part.span.start : part.span.stop]
        recent = slice(max(0, right - 4), right)
        numbers = [
            *(3 * x for x in (best[left], best[right], dense[right, top[left]], dense[left, top[right]])),
            3 * (best[right] - dense[right, top[recent]].max()),
            3 * (best[right] - best[recent].max()),
            3 * best[recent].max(),
            vectors[left] @ vectors[right],
            top[left] == top[right],
            *(acts[right], acts[left], acts[opened], any(acts[recent]), any(acts[right + 1 : right + 3])),
            *(np.log1p(len(piece.span)) / 2 for piece in (before, part)),
            *(part.span.stop - part.head <= size for size in (1, 2, 3)),
            *(right == 1, opened == 0, right == len(parts) - 1, mark in _SENTENCE_ENDS),
            sum(word.kind in LITERALS for word in words) / len(words),
            reading.states[part.head] @ reading.states[before.head],
            reading.states[part.head] @ reading.states[max(0, part.span.start - 1 - bool(mark))],
        ]
        following = reading.lower(part.head + 1)
        labels = [f"mark {mark}", f"kind {reading.words[part.head].kind}", f"end {words[-1].kind}"]
        labels += [f"lead {word}" for word in part.lead] + [f"left {word}" for word in before.lead[:2]]
        labels += [f"next {following if following in FUNCTION_WORDS else ''}", f"ing {words[0].lower[-3:] == 'ing'}"]
        labels += [f"left kind {reading.words[before.head].kind}", f"opens {mark} {' '.join(part.lead[:1])}"]
        states = 3 * reading.states[part.head], 1.5 * reading.states[before.head]
        rows.append(np.concatenate([row(numbers, labels, 256), *states]))
        opened = right if mark in _SENTENCE_ENDS else opened
    return np.array(rows, np.float32)


@dataclass(frozen=True)
class Decomposition:
    clauses: list[Clause]
    forbidden: list[Clause]
    """What the request says not to do."""
    near_cuts: list[Clause]
    """Pieces that were kept inside a clause but may be actions of their own."""


def decompose(reading: Reading, retriever: Retriever, network: Network, verbs: frozenset[str]) -> Decomposition:
    parts = pieces(reading)
    chances = [1.0, *(network.chances(cut_features(reading, parts, retriever, verbs)) if parts[1:] else ())]
    spans: list[range] = []
    forbidden, near_cuts = [], []
    for part, chance in zip(parts, chances, strict=True):
        if is_negated(reading, part):
            forbidden.append(part)
        elif chance > 0.5 or _takes_pronoun(reading, part) or not spans or spans[-1].stop != part.span.start:
            spans.append(part.span)
        else:
            spans[-1] = range(spans[-1].start, part.span.stop)
            near_cuts += [part] * bool(chance > 0.25)
    return Decomposition(_in_order(reading, [clause_at(reading, span) for span in spans]), forbidden, near_cuts)


def _in_order(reading: Reading, clauses: list[Clause]) -> list[Clause]:
    """Undo "before you B, A", "B after A" and "B, but first A"."""
    ordered = list(clauses)
    for position, (first, second) in enumerate(pairwise(clauses)):
        joint = reading.lower(second.span.start - 1)
        closes = position + 2 == len(clauses) or reading.lower(second.span.stop - 1) != ","
        opens = position == 0 or reading.lower(first.span.start - 1) in _SENTENCE_ENDS or "before" in first.lead[1:]
        same_sentence = joint not in _SENTENCE_ENDS
        if _subordinate(first, "before") and opens and same_sentence:
            rest = takewhile(lambda c: reading.lower(c.span.start - 1) not in _SENTENCE_ENDS, clauses[position + 1 :])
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
