"""Bind: fill each step's parameters from the request, from earlier results, or from a step that looks them up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.clauses import Clause, wording
from prefect_skillweaver.router.conditions import add_conditions
from prefect_skillweaver.router.lists import repeated
from prefect_skillweaver.router.literals import PARTS
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Network, Rows
from prefect_skillweaver.router.options import Wording
from prefect_skillweaver.router.results import Supplies, list_of
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.router.slots import Slot, inputs, outputs
from prefect_skillweaver.router.words import PRONOUNS
from prefect_skillweaver.skills.model import Skill

_BEAM, _OPTIONS, _MAX_DEPTH = 8, 6, 2
_UNTYPABLE = 6.0
_COVERAGE = 1.0
"""The reward for using a value of the step's own clause, which a parameter scored alone cannot know."""
Ranked = list[tuple[Option, float]]


def slot_options(
    mentions: Mentions, retrieval: Retrieval, skills: Network, call: Call, earlier: Sequence[Call], look_up: bool
) -> Iterator[tuple[Slot, list[Option], Rows]]:
    """Each parameter of a call with its options, of which the first is to leave it out, and their features."""
    if inputs(call.skill):
        words = Wording(mentions, call.clause, call.skill, earlier)
        supplies = Supplies(words, earlier, retrieval, skills)
        for slot in inputs(call.skill):
            offers = [*words.offers(slot), *supplies.offers(slot, look_up=look_up)]
            yield slot, [offer.option for offer in offers], words.rows(slot, offers)


class Binder:
    def __init__(self, mentions: Mentions, retrieval: Retrieval, skills: Network, arguments: Network) -> None:
        self._mentions, self._retrieval, self._skills, self._arguments = mentions, retrieval, skills, arguments

    def bind(self, skill: Skill, clause: Clause, earlier: Sequence[Call]) -> list[Call]:
        """The calls that a clause makes with a skill: any that supply it, itself, and one more a listed value."""
        if skill.kind == "instructions":
            return [self._instructed(skill, clause, earlier)]
        # Among namesakes, the name of the source picks the skill, and so is no value.
        reading = self._mentions.reading
        source = {
            at for at in clause.span if reading.lower(at) == skill.source.lower() and self._retrieval.twins(skill)
        }
        held = [Option("words", span=range(at, at + 1)) for at in source]
        *suppliers, call = self._bind(Call(skill, clause, honoured=source), earlier, held, 0)
        add_conditions(reading, call, [*earlier, *suppliers] if suppliers else earlier)
        taken = {at for supplier in suppliers for at in supplier.used}
        return [*suppliers, *repeated(self._mentions, call, taken)]

    def _instructed(self, skill: Skill, clause: Clause, earlier: Sequence[Call]) -> Call:
        """A model reads a SKILL.md, so it gets the clause as it was said, and the result that the clause refers to."""
        reading, call = self._mentions.reading, Call(skill, clause)
        call.arguments["request"] = Option("words", wording(reading, clause), clause.span)
        if earlier and PRONOUNS & set(map(reading.lower, clause.span)):
            call.arguments["input"] = Option("result", step=len(earlier) - 1, field=outputs(earlier[-1].skill)[0])
        return call

    def _bind(self, call: Call, earlier: Sequence[Call], held: list[Option], depth: int) -> list[Call]:
        found = slot_options(self._mentions, self._retrieval, self._skills, call, earlier, depth < _MAX_DEPTH)
        ranked = {slot: self._ranked(options, rows) for slot, options, rows in found}
        self._assign(call, ranked, held)
        held = [*held, *call.arguments.values()]
        added: list[Call] = []
        steps: dict[tuple[Skill, int], int] = {}
        uses: Counter[tuple[Skill, Slot | None]] = Counter()
        for key, option in call.arguments.items():
            if supplier := option.supplier:
                # Two parameters that want the same field, as an origin and a destination do, need a look-up each.
                turn = supplier, uses[supplier, option.field]
                uses[supplier, option.field] += 1
                if turn not in steps:
                    inner = Call(supplier, option.clause or call.clause, implied=True)
                    added += self._bind(inner, [*earlier, *added], held, depth + 1)
                    held += inner.arguments.values()
                    steps[turn] = len(earlier) + len(added) - 1
                call.arguments[key] = replace(option, source="result", step=steps[turn])
        return [*added, call]

    def _ranked(self, options: Sequence[Option], rows: Rows) -> Ranked:
        chances = self._arguments.shares(rows)
        return [(options[at], float(chances[at])) for at in sorted({0, *np.argsort(-chances)[:_OPTIONS].tolist()})]

    def _assign(self, call: Call, ranked: dict[Slot, Ranked], held: Sequence[Option]) -> None:
        """Choose the likeliest options together, so that no word or result fills two parameters of one step."""
        beam: list[tuple[float, dict[Slot, Option]]] = [(0.0, {})]
        for slot, options in ranked.items():
            grown = [
                (score + np.log(chance) + self._reward(call, slot, option), chosen | {slot: option})
                for score, chosen in beam
                for option, chance in options
                if option.source == "nothing" or not _is_taken(slot, option, chosen, held)
            ]
            beam = sorted(grown, key=lambda pair: -pair[0])[:_BEAM]
        chosen = beam[0][1]
        for slot, option in chosen.items():
            others = {other: taken for other, taken in chosen.items() if other is not slot}
            free = [(o, c) for o, c in ranked[slot] if o.source == "nothing" or not _is_taken(slot, o, others, held)]
            free = free[1:] if option.source != "nothing" and self._reward(call, slot, free[0][0]) < -1 else free
            agreeing = sum(chance for rival, chance in free if _meaning(rival, slot) == _meaning(option, slot))
            call.certainty[slot.key] = agreeing / sum(chance for _, chance in free)
            passed_over = sum(chance for rival, chance in free if rival.supplier and not option.supplier)
            call.look_up = max(call.look_up, passed_over)
            is_default = option.source in ("choice", "flag") and option.value == slot.schema.get("default")
            if option.source != "nothing" and not (is_default and not option.span and not slot.required):
                call.arguments[slot.key] = option

    def _reward(self, call: Call, slot: Slot, option: Option) -> float:
        if option.source == "nothing":
            if slot.is_structured:
                # Nobody can be asked to type a table.
                return -_UNTYPABLE * (slot.needs_value and not call.fields_of(slot))
            return -_COVERAGE * (slot.needs_value and slot.parent is None) / 2
        if option.source != "words" or option.span.start not in call.clause.span:
            return 0.0
        return _COVERAGE * float(self._mentions.valued[option.span.start : option.span.stop].min())


def _is_taken(slot: Slot, option: Option, chosen: dict[Slot, Option], held: Sequence[Option]) -> bool:
    if slot.parent in chosen and chosen[slot.parent].source != "nothing":
        return True
    return any(_clash(option, other) for other in (*held, *chosen.values()))


def _meaning(option: Option, slot: Slot) -> tuple[object, ...]:
    value = slot.schema.get("default") if option.source == "nothing" else option.value
    return value, option.step, option.field, option.source == "each"


def _clash(first: Option, second: Option) -> bool:
    if first.source == second.source == "each":
        return first.step != second.step or first.field is second.field or not _same_list(first, second)
    if first.step is not None:
        return first.step == second.step and first.field is second.field
    if first.source != "words" or second.source != "words" or {first.way, second.way} == set(PARTS):
        return False
    return first.span.start < second.span.stop and second.span.start < first.span.stop


def _same_list(first: Option, second: Option) -> bool:
    assert first.field is not None and second.field is not None
    return list_of(first.field) is list_of(second.field)
