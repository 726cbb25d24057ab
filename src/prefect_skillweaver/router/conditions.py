"""Simple conditions on a result: "if it is late", "if the total is above 100", "for each late order"."""

import json
from collections.abc import Sequence

from prefect_skillweaver.router.calls import Call
from prefect_skillweaver.router.results import list_of
from prefect_skillweaver.router.slots import Slot, outputs, step_into
from prefect_skillweaver.router.words import Reading, comparison, spelt_number, stem, stems

_LOOK_BACK = 4
_NEGATIONS = {"not", "no", "unless", "isn't", "aren't", "hasn't", "doesn't", "wasn't", "none"}
_SIGNS = {"above": ">", "below": "<"}
_PADDING = {"there", "it's", "than", "still", "only", "ones", "one", "any", "some", "found", "they're", "there's"}


def add_conditions(reading: Reading, call: Call, earlier: Sequence[Call]) -> None:
    """Set a call's `when` and its filter on items, where every word of the condition is accounted for."""
    span = call.clause.span
    trailing = next((range(at, span.stop) for at in span[1:] if reading.lower(at) in ("if", "unless")), range(0))
    looped = next((option for option in call.arguments.values() if option.source == "each"), None)
    if looped and looped.field and looped.step is not None and (items := list_of(looped.field)):
        fields = [field for field in outputs(earlier[looped.step].skill) if field.parent is items]
        free = [at for at in span if at not in call.used and at != call.clause.head]
        if test := _test(reading, free, {field: step_into(field.name) for field in fields}):
            call.only = test[0]
            call.honoured |= test[1] | {at for at in free if reading.lower(at) in ("only", "if")}
    elif condition := call.clause.condition or trailing:
        for step in reversed(range(max(0, len(earlier) - _LOOK_BACK), len(earlier))):
            if not any(option.source == "each" for option in earlier[step].arguments.values()) and (
                path := _condition(reading, condition, earlier[step])
            ):
                call.when = step, path
                call.honoured.update(condition)
                return


def _condition(reading: Reading, span: range, producer: Call) -> str | None:
    whole, *parts = outputs(producer.skill)
    fields = {field: field.path for field in parts if field.path and "[0]" not in field.path}
    path, words = _test(reading, list(span), fields) or ("", set())
    subject = stems(f"{producer.skill.name} {' '.join(field.name for field in fields)}")
    if not path:
        # "If there are any", or "if it is" after a step that answers yes or no.
        lists = [at for field, at in fields.items() if field.type == "array"]
        said = set(map(reading.lower, span))
        if whole.type == "boolean" or (said & {"any", "no", "none", "some", "found"} and whole.type == "array"):
            path = "@"
        elif said & {"any", "no", "none", "some", "found"} and len(lists) == 1:
            path = lists[0]
        else:
            return None
        words = {at for at in span if reading.lower(at) in _NEGATIONS}
        path = f"!{path}" if len(words) % 2 else path
    rest = [at for at in span if at not in words and reading.words[at].is_content]
    is_whole = all(reading.lower(at) in _PADDING or stem(reading.lower(at)) in subject for at in rest)
    return path if is_whole and not {"or", "and"} & set(map(reading.lower, span[1:])) else None


def _test(reading: Reading, words: list[int], fields: dict[Slot, str]) -> tuple[str, set[int]] | None:
    """The one test that some words state on these fields, as JMESPath, and the words that it takes."""
    roots = {stem(reading.lower(at).strip("'\"")): at for at in words}
    negations = {at for at in words if reading.lower(at) in _NEGATIONS}
    tests = []
    for field, path in fields.items():
        named = {roots[root] for root in field.stems if root in roots}
        is_named = bool(named) and len(named) == len(field.stems)
        if field.type == "boolean" and is_named:
            tests.append((path, named))
        elif field.type in ("integer", "number") and is_named and (bound := _bound(reading, words)):
            tests.append((f"{path} {bound[0]}", named | bound[1]))
        for choice in field.choices:
            if isinstance(choice, str) and stem(choice) in roots and "`" not in choice:
                tests.append((f"{path} == `{json.dumps(choice)}`", named | {roots[stem(choice)]}))
    if len(tests) != 1:
        return None
    test, taken = tests[0]
    return f"!({test})" if len(negations) % 2 else test, taken | negations


def _bound(reading: Reading, words: list[int]) -> tuple[str, set[int]] | None:
    """ "Above 100" as the right side of a comparison."""
    for at in words:
        if sign := _SIGNS.get(comparison(reading.lower(at)) or ""):
            near = range(at + 1, min(at + 4, len(reading.words)))
            if number := next((other for other in near if reading.words[other].kind == "number"), None):
                text = reading.lower(number)
                amount = spelt_number(text) if text[0].isalpha() else float(text.replace(",", ""))
                return f"{sign} `{amount:.15g}`", set(range(at, number + 1))
    return None
