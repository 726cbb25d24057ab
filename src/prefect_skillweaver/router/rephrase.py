"""Other wordings of a clause that holds two actions: "save the diff to x" is "get the diff, then save it to x"."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from prefect_skillweaver.router.decompose import Clause, Decomposition, clause_at
from prefect_skillweaver.router.encoder import Encoder
from prefect_skillweaver.router.words import Reading, read

_FORMS = {("as", "a"), ("as", "an"), ("in", "a"), ("in", "an"), ("with", "a")}
_CONTENTS = {"of", "showing", "on", "with"}
_DESTINATIONS = {"to", "into", "as", "in", "titled", "called"}


def plainly(reading: Reading, clause: Clause) -> str:
    """A clause without its connectives."""
    start = clause.span.start if reading.lower(clause.head - 1) == "," else clause.head
    return reading.text(range(start, clause.span.stop)).rstrip(" ,.;\n")


def in_turn(texts: Sequence[str], encoder: Encoder) -> tuple[Reading, Decomposition]:
    """A request of these clauses, one after another."""
    clauses = [f"{'then ' * bool(at)}{text}, " for at, text in enumerate(texts)]
    reading = read("".join(clauses).removesuffix(", "), encoder)
    offsets = accumulate(map(len, clauses), initial=0)
    bounds = [sum(word.start < offset for word in reading.words) for offset in offsets]
    spans = [range(start, stop) for start, stop in pairwise(bounds) if start < stop]
    return reading, Decomposition([clause_at(reading, span) for span in spans], [], [])


def unfoldings(reading: Reading, clause: Clause) -> Iterator[tuple[str, str]]:
    """Pairs of an action that gets the clause's object, and the clause's own action on the result."""
    head, stop = clause.head, clause.span.stop
    while stop > head and reading.words[stop - 1].kind == "mark":
        stop -= 1
    setting = (
        reading.text(range(clause.span.start, head))
        if head > clause.span.start and reading.lower(head - 1) == ","
        else ""
    )
    if form := [at for at in range(head + 2, stop - 2) if (reading.lower(at), reading.lower(at + 1)) in _FORMS]:
        # "Total the sales as a chart"
        yield reading.text(range(clause.span.start, form[-1])), f"make {reading.text(range(form[-1] + 1, stop))}"
    links = [at for at in range(head + 1, stop - 1) if reading.lower(at) in _CONTENTS][:1]
    # "Make a report of X" keeps its noun, and "chart X" does not.
    for end, start, pronoun in [*((at, at + 1, "") for at in links), (head + 1, head + 1, "it")]:
        action = reading.text(range(head, end))
        action = f"make {action}" if reading.lower(head) in ("a", "an") else action
        for cut in [*[at for at in range(start + 1, stop - 1) if reading.lower(at) in _DESTINATIONS][-1:], stop]:
            if cut > start:
                rest = reading.text(range(cut, stop)) if cut < stop else ""
                yield (
                    f"{setting} get {reading.text(range(start, cut))}".strip(),
                    " ".join(filter(None, [action, pronoun, rest])),
                )
