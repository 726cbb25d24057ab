"""A list where one value belongs, as in "the time in Oslo, Lima and Accra", asks for a call an item."""

from collections.abc import Sequence
from dataclasses import replace

from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.literals import SEPARATORS, readings
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.slots import SCALARS, inputs

_REPEATED = {"in", "of", "for", "on", "at", "the", "$", "%", "then", "also"}


def repeated(mentions: Mentions, call: Call, taken: set[int]) -> list[Call]:
    """The call, once for each item of the first list that one of its values stands in."""
    used = call.used | taken
    for option in call.arguments.values():
        if option.source != "words" or option.span.start not in call.clause.span:
            continue
        spans = _listed_with(mentions, option.span, call.clause.span)
        if len(spans) == 1 or used & {span.start for span in spans if span != option.span}:
            continue
        # Both halves of `acme/shop` change together.
        slots = [s for s in inputs(call.skill) if s.key in call.arguments and call.arguments[s.key].span == option.span]
        ways = {slot: call.arguments[slot.key].way for slot in slots}
        items = [
            {s.key: Option("words", readings(mentions.reading, span, s).get(way), span, way) for s, way in ways.items()}
            for span in spans
        ]
        if all(slot.type in SCALARS for slot in slots) and all(o.value is not None for i in items for o in i.values()):
            certainty = call.certainty | {slot.key: max(0.9, call.certainty[slot.key]) for slot in slots}
            return [replace(call, arguments=call.arguments | item, certainty=certainty) for item in items]
    return [call]


def _listed_with(mentions: Mentions, span: range, clause: range) -> Sequence[range]:
    """The items of the list that the span is in. They are all of its kind, and the last follows an "and"."""
    reading = mentions.reading
    kinds = {"word", "code"} if reading.words[span.start].kind in ("word", "code") else {reading.words[span.start].kind}
    runs: list[list[range]] = [[]]
    for at in clause:
        word = reading.words[at]
        is_value = word.kind != "word" or (word.is_content and (mentions.valued[at] > 0.5 or at in span))
        if word.kind in kinds and is_value:
            if runs[-1] and runs[-1][-1].stop == at:
                runs[-1][-1] = range(runs[-1][-1].start, at + 1)
            elif runs[-1] and not SEPARATORS & set(map(reading.lower, range(runs[-1][-1].stop, at))):
                runs.append([range(at, at + 1)])
            else:
                runs[-1].append(range(at, at + 1))
        elif word.lower not in SEPARATORS and word.lower not in _REPEATED:
            runs.append([])
    run = next((run for run in runs if span in run), [span])
    between = range(run[-2].stop, run[-1].start) if run[1:] else ()
    return run if {"and", "&"} & set(map(reading.lower, between)) or len(run) > 2 else [span]
