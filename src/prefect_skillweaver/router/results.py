"""What other steps offer for a parameter: fields of earlier results, and results of steps that are not stated."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from prefect_skillweaver.plan.fit import Fit, edge_fit, schema_fit
from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.clauses import Clause, clause_at
from prefect_skillweaver.router.lexicon import bag, likeness
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.network import Network
from prefect_skillweaver.router.options import Offer, Wording
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.router.slots import SCALARS, Slot, inputs, outputs
from prefect_skillweaver.router.words import LITERALS, PRONOUNS, Reading, jaccard, share, stem, stems
from prefect_skillweaver.skills.model import Skill

_EARLIER_STEPS, _FIELDS, _LOOK_UPS, _INNER = 8, 20, 8, 2
_EACH = {"each", "every", "all", "them", "those", "these", "their", "ones"}
_DESTINATIONS = {"to", "into", "as", "in", "titled", "called", "at", "on"}
_READS = stems(
    "get find search look lookup list read load fetch show retrieve query return describe check view extract import"
)


@lru_cache(maxsize=1 << 17)
def fit(producer: Skill, field: Slot, consumer: Skill, slot: Slot) -> Fit:
    if slot.parent is not None:
        return schema_fit(field.schema, slot.schema, producer.output_schema, consumer.input_schema)
    if field.type == slot.type and field.type in SCALARS:
        return Fit.YES
    return edge_fit(producer, field.path, consumer, slot.name)


@lru_cache(maxsize=16_384)
def only_reads(skill: Skill) -> bool:
    """Whether it may be added unasked. One that merely sounds like a read still counts as a write when it is run."""
    opening = stems(" ".join([skill.name, *skill.description.split()[:2]]))
    return skill.policy.read_only or bool(skill.hints.get("readOnlyHint")) or bool(opening & _READS)


def list_of(field: Slot) -> Slot | None:
    """The list whose first item holds this field, or the field itself if it is a list of plain values."""
    if field.parent is not None and field.parent.type == "array":
        return field.parent
    return field if field.type == "array" and field.item_type in SCALARS else None


def inner_clause(reading: Reading, clause: Clause, skill: Skill) -> Clause | None:
    """The words that say what a clause acts on: in "save the staged diff to x", "the staged diff"."""
    own = profile(skill)
    start, stop = clause.head + 1, clause.span.stop
    while start < stop and reading.words[start].kind == "word" and reading.lower(start) not in PRONOUNS:
        is_own = likeness(bag(reading.lower(start)).vectors, [own.name]).max() > 0.7
        if reading.words[start].is_content and not is_own and reading.lower(start + 1) not in own.name.stems:
            break
        start += 1
    ends = [at for at in range(start + 1, stop - 1) if reading.lower(at) in _DESTINATIONS]
    ends = [at for at in ends if reading.lower(at) != "in"] or ends
    stop = ends[-1] if ends else stop
    words = reading.words[start:stop]
    if not any(word.is_content for word in words) or words[0].kind == "quoted" or words[0].lower in PRONOUNS:
        return None
    return clause_at(reading, range(start, stop))


class Supplies:
    """The results that could feed one step."""

    def __init__(self, wording: Wording, earlier: Sequence[Call], retrieval: Retrieval, skills: Network) -> None:
        self._wording, self._earlier, self._retrieval, self._skills = wording, earlier, retrieval, skills
        self._skill, self._reading, span = wording.skill, wording.reading, wording.clause.span
        self._static = wording.mentions.static[span.start : span.stop]
        self._rivals = np.array([slot.vector for slot in inputs(self._skill)])
        self._each = [word for word in map(self._reading.lower, span) if word in _EACH]
        self._verb = stem(self._reading.lower(wording.clause.head))
        self._literals = sum(self._reading.words[at].kind in LITERALS for at in span)
        self._recent = range(max(0, len(earlier) - _EARLIER_STEPS), len(earlier))
        self._consumed = {option.step for step in self._recent for option in earlier[step].arguments.values()}

    def offers(self, slot: Slot, *, look_up: bool) -> list[Offer]:
        options = sorted(self._results(slot), key=lambda pair: -self._closeness(pair[0], slot))[:_FIELDS]
        if look_up and slot.needs_value and slot.parent is None:
            options += self._look_ups(slot)
        best = max((float(o.field.vector @ slot.vector) for o, _ in options if o.field), default=0)
        return [self._offer(option, slot, best, chance) for option, chance in options]

    def _closeness(self, option: Option, slot: Slot) -> float:
        assert option.field is not None
        return float(option.field.vector @ slot.vector) + 0.5 * (option.field.path is None)

    def _results(self, slot: Slot) -> Iterator[tuple[Option, float]]:
        for step in self._recent:
            producer = self._earlier[step]
            looped = any(option.source == "each" for option in producer.arguments.values())
            for field in outputs(producer.skill)[: 1 if looped else None]:
                if (
                    way := "text" if looped and slot.is_content else self._way(producer.skill, field, slot)
                ) is not None:
                    yield Option("result", step=step, field=field, way=way), 0.0
                if self._each and not looped and slot.type in SCALARS and list_of(field):
                    kind = field.item_type if field.type == "array" else field.type
                    if kind == slot.type or {kind, slot.type} == {"integer", "number"}:
                        yield Option("each", step=step, field=field), 0.0

    def _way(self, producer: Skill, field: Slot, slot: Slot) -> str | None:
        """How a result gets into a parameter, if it can."""
        if fit(producer, field, self._skill, slot) is not Fit.NO:
            return ""
        has_json = bool(producer.output_schema)
        return "text" if field.path is None and has_json and slot.is_content and slot.type == "string" else None

    def _look_ups(self, slot: Slot) -> Iterator[tuple[Option, float]]:
        clause, retrieval = self._wording.clause, self._retrieval
        nearby = dict.fromkeys([*retrieval.shortlist(clause).skills, *retrieval.catalogue.neighbours(self._skill)])
        readers = [
            other for other in nearby if other is not self._skill and only_reads(other) and retrieval.allows(other)
        ]
        if slot.is_content:
            inner = inner_clause(self._reading, clause, self._skill)
            ranking = retrieval.rank(inner, self._skills) if inner else {}
            stated = [other for other in ranking if other is not self._skill][:_INNER]
            sources = [other for other in readers if slot.is_structured and self._is_source(other, slot)][:2]
            for other in dict.fromkeys([*stated, *sources]):
                if other in stated and not (
                    only_reads(other) or fit(other, outputs(other)[0], self._skill, slot) is Fit.YES
                ):
                    continue
                for field in outputs(other)[:4]:
                    if (way := self._way(other, field, slot)) is not None:
                        own = inner if other in stated else clause
                        yield (
                            Option("look-up", field=field, way=way, supplier=other, clause=own),
                            ranking.get(other, 0.0),
                        )
            return
        fields = [
            (float(field.named.centre @ slot.named.centre + field.vector @ slot.vector), other, field)
            for other in readers
            if not any(own.title == slot.title and own.required for own in inputs(other))
            for field in outputs(other)[1:]
        ]
        for closeness, other, field in sorted(fields, key=lambda triple: -triple[0])[:_LOOK_UPS]:
            is_kin = (other.category or other.source) == (self._skill.category or self._skill.source)
            if closeness > (0.3 if is_kin else 0.8) and fit(other, field, self._skill, slot) is not Fit.NO:
                yield Option("look-up", field=field, supplier=other, clause=clause), 0.0

    def _is_source(self, other: Skill, slot: Slot) -> bool:
        """Whether it yields the very table or object that is needed, and needs none itself."""
        needs = any(own.is_structured and own.required for own in inputs(other))
        return not needs and fit(other, outputs(other)[0], self._skill, slot) is Fit.YES

    def _offer(self, option: Option, slot: Slot, best: float, chance: float) -> Offer:
        field, step = option.field, option.step
        producer = self._earlier[step].skill if step is not None else option.supplier
        assert field is not None and producer is not None
        whole, closeness, name = field.path is None, float(field.vector @ slot.vector), profile(producer).name
        said = likeness(self._static, [field.named, name]).max(axis=0)
        numbers: list[Any] = [
            *(field.title == slot.title, jaccard(field.stems, slot.stems), field.named.centre @ slot.named.centre),
            *(closeness, closeness - best, closeness - (self._rivals @ field.vector).max()),
            *(field.described.centre @ slot.described.centre, field.description.lower() == slot.description.lower()),
            *(share(field.stems, frozenset(slot.described.stems)), share(slot.stems, frozenset(field.described.stems))),
            *(name.centre @ slot.vector, share(frozenset(name.stems), stems(slot.description))),
            *(field.type == slot.type, fit(producer, field, self._skill, slot) is Fit.YES, whole, option.way == "text"),
            *(np.log(len(outputs(producer))), "[0]" in (field.path or ""), bool(self._each)),
            *(step == len(self._earlier) - 1, step is not None and step in self._consumed),
            *(share(field.stems, self._wording.said), *said, share(frozenset(name.stems), self._wording.said)),
            any(own.title == slot.title for own in inputs(producer)),
            any(own.is_structured and own.required for own in inputs(producer)),
            *(chance, np.log(chance + 0.01), option.clause is self._wording.clause, min(self._literals, 3)),
            (producer.category or producer.source) == (self._skill.category or self._skill.source),
            self._retrieval.vector_of(producer) @ self._retrieval.vector_of(self._skill),
            option.supplier is not None and any(self._earlier[at].skill is producer for at in self._recent),
            sum(own.needs_value for own in inputs(producer)),
            producer is self._skill,
        ]
        kind, keys = f"{option.source} {whole}", slot.named.stems[-2:]
        labels = [
            f"{kind} {field.type} to {slot.type}",
            f"{kind} {self._verb}",
            *(f"{kind} into {key}" for key in keys),
        ]
        labels += [f"{kind} {word}" for word in self._each[:2]] + [
            f"{kind} from {own}" for own in field.named.stems[-2:]
        ]
        labels += [
            f"{option.source} {field.title} is {slot.title}",
            f"{option.source} {producer.name} for {slot.title}",
        ]
        return Offer(option, numbers, field.vector, labels)
