"""Bind: fill each step's parameters from the request and from earlier results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prefect_skillweaver.router.compose import feeds
from prefect_skillweaver.router.decompose import Clause
from prefect_skillweaver.router.literals import SEPARATORS, value_of
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.network import Weights
from prefect_skillweaver.router.options import PRONOUNS, Option, Options, value_features
from prefect_skillweaver.router.retrieve import Retriever
from prefect_skillweaver.router.slots import SCALARS, Slot, inputs
from prefect_skillweaver.router.words import LITERALS, Reading, comparison, share, spaced, stem, stems
from prefect_skillweaver.skills.model import Skill

_BEAM, _OPTIONS, _SUPPLIERS, _LOOK_BACK = 8, 6, 30, 16
_SURE, _PULL = 0.55, 3.0


@dataclass
class Call:
    """A step in the making."""

    skill: Skill
    clause: Clause
    arguments: dict[str, Option] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    implied: bool = False
    """Whether it is there to supply a later step rather than because a clause asks for it."""


class Binder:
    """Builds up the calls of one request, clause by clause."""

    def __init__(self, reading: Reading, retriever: Retriever, meanings: Meanings, weights: Weights) -> None:
        self._reading, self._retriever, self._meanings, self._weights = reading, retriever, meanings, weights
        self.valued = weights.value.chances(value_features(reading))
        self.calls: list[Call] = []

    def add(self, skill: Skill, clause: Clause, *, implied: bool = False) -> None:
        for slot in inputs(skill):
            lacking = slot.required and slot.is_structured and not self._producers(skill, slot)
            if lacking and not implied and (supplier := self._supplier(skill, slot, clause)):
                self.add(supplier, clause, implied=True)
        call = Call(skill, clause, implied=implied)
        self._pass_objects(call)
        self._assign(call)
        if self.calls and (self.calls[-1].skill, self.calls[-1].arguments) == (skill, call.arguments):
            call.doubts.append("It repeats the step before it.")
        self.calls += [call, *self._repeats(call)]

    def _producers(self, skill: Skill, slot: Slot) -> list[int]:
        recent = range(max(0, len(self.calls) - _LOOK_BACK), len(self.calls))
        return [step for step in recent if skill.kind != "catalog" and feeds(self.calls[step].skill, skill, slot.name)]

    def _supplier(self, skill: Skill, slot: Slot, clause: Clause) -> Skill | None:
        """A read that yields what the skill needs and the request takes for granted, such as the table to total."""
        likeness = self._retriever.similarities([self._reading.gist(clause.span)])[0][0]
        for position in np.argsort(-likeness)[:_SUPPLIERS]:
            other = self._retriever.skills[position]
            is_source = other.policy.read_only and not any(own.is_structured and own.required for own in inputs(other))
            if is_source and other.function and feeds(other, skill, slot.name):
                return other
        return None

    def _pass_objects(self, call: Call) -> None:
        """Give each parameter that takes a table or an object the latest result of its type."""
        wanted = [slot for slot in inputs(call.skill) if slot.is_structured and slot.required]
        taken: set[int] = set()
        for slot in reversed(wanted):
            producers = [step for step in self._producers(call.skill, slot) if step not in taken]
            if not producers:
                continue
            named = [step for step in producers if self._is_called(step, slot)]
            step = named[-1] if named and len(wanted) > 1 else self._branch_point(call, slot, producers[-1])
            taken.add(step)
            call.arguments[slot.name] = Option("result", step=step)

    def _is_called(self, step: int, slot: Slot) -> bool:
        producer = self.calls[step]
        return share(slot.stems, stems(f"{producer.skill.name} {self._reading.text(producer.clause.span)}")) == 1

    def _branch_point(self, call: Call, slot: Slot, latest: int) -> int:
        """Two skills that take the same settings are alternatives, so the second may want the first one's input."""
        previous = self.calls[latest]
        source = previous.arguments.get(slot.name)
        if not source or source.step is None or source.path:
            return latest
        if not (set(previous.skill.required) & set(call.skill.required)) - {slot.name}:
            return latest
        if previous.skill is not call.skill or not PRONOUNS & {self._reading.lower(at) for at in call.clause.span}:
            call.doubts.append(f"It could work on the result of {previous.skill.name}, or on the same input.")
        return latest if previous.skill is call.skill else source.step

    def _assign(self, call: Call) -> None:
        """Choose the likeliest options together, so that no word or result fills two parameters of one step."""
        earlier = [other.skill for other in self.calls]
        options = Options(self._reading, self.valued, call.clause.span, call.skill, earlier, self._meanings)
        slots = [slot for slot in inputs(call.skill) if slot.name not in call.arguments]
        held = [o for other in self.calls[-2:] if other.clause is call.clause for o in other.arguments.values()]
        held += call.arguments.values()
        beam: list[tuple[float, list[Option]]] = [(0.0, [])]
        ranked: list[list[tuple[Option, float]]] = []
        for slot in slots:
            found, features = options.of(slot)
            chances = self._weights.argument.shares(features) * [self._pull(call, slot, option) for option in found]
            ranked.append([(found[at], float(chances[at])) for at in sorted({0, *np.argsort(-chances)[:_OPTIONS]})])
            grown = [
                (score + float(np.log(chance)), [*chosen, option])
                for score, chosen in beam
                for option, chance in ranked[-1]
                if not any(_clash(option, other) for other in (*held, *chosen))
            ]
            beam = sorted(grown, key=lambda pair: -pair[0])[:_BEAM]
        chosen = beam[0][1]
        for slot, option, rivals in zip(slots, chosen, ranked, strict=True):
            others = [*held, *(other for other in chosen if other is not option)]
            free = [(rival, chance) for rival, chance in rivals if not any(_clash(rival, other) for other in others)]
            agreeing = sum(chance for rival, chance in free if _meaning(rival, slot) == _meaning(option, slot))
            if option.source != "nothing":
                call.arguments[slot.name] = option
            if agreeing < _SURE * sum(chance for _, chance in free) and (
                option.source != "nothing" or not slot.required
            ):
                call.doubts.append(f"The request does not make its {spaced(slot.name)} clear.")

    def _pull(self, call: Call, slot: Slot, option: Option) -> float:
        """A value in a step's own clause was said for a reason, which a parameter scored alone cannot know."""
        if option.source == "choice" and (way := comparison(str(option.value))):
            said = self._reading.lower(option.span.start)
            return _PULL**3 if way == comparison(said) or said == "out" else 1.0
        if option.source != "words" or option.span.start not in call.clause.span:
            return 1.0
        if len(option.span) == 1 and stem(self._reading.lower(option.span.start)) in slot.examples:
            return _PULL**3
        if not slot.required and self._names_the_input(call, option):
            return _PULL**-4
        literal = len(option.span) == 1 and self._reading.words[option.span.start].kind in LITERALS
        return 1 + _PULL * (1.0 if literal else float(self.valued[option.span.start : option.span.stop].min()))

    def _names_the_input(self, call: Call, option: Option) -> bool:
        """Whether plain words, as in "total the sales", only refer to what the first step of the chain yields."""
        source = call
        while steps := [given.step for given in source.arguments.values() if given.step is not None]:
            source = self.calls[steps[0]]
        said = stems(self._reading.text(option.span))
        plain = all(self._reading.words[at].kind == "word" for at in option.span)
        return source is not call and plain and said <= stems(f"{source.skill.name} {source.skill.description}")

    def _repeats(self, call: Call) -> list[Call]:
        """A call for each further item where a list, "in Oslo, Lima and Accra", stands for one value."""
        used = {at for option in call.arguments.values() for at in option.span}
        for slot in inputs(call.skill):
            option = call.arguments.get(slot.name)
            if not option or option.source != "words" or slot.type not in SCALARS:
                continue
            spans = self._listed_with(option.span, call.clause.span)
            values = [value_of(self._reading, span, slot) for span in spans]
            if len(spans) > 1 and None not in values and not used & {s.start for s in spans if s != option.span}:
                first, *rest = (Option("words", value, span) for value, span in zip(values, spans, strict=True))
                call.arguments[slot.name] = first
                call.doubts = [doubt for doubt in call.doubts if f"its {spaced(slot.name)} clear" not in doubt]
                return [replace(call, arguments=call.arguments | {slot.name: item}, doubts=[]) for item in rest]
        return []

    def _listed_with(self, span: range, clause: range) -> Sequence[range]:
        """The items of the list that the span is in. They are all of its kind, and the last follows an "and"."""
        words, kind = self._reading.words, self._reading.words[span.start].kind
        runs: list[list[range]] = [[]]
        for at in clause:
            if words[at].kind == kind and (kind != "word" or (self.valued[at] > 0.5 and words[at].is_content)):
                joins = bool(runs[-1]) and runs[-1][-1].stop == at
                runs[-1].append(range(runs[-1].pop().start if joins else at, at + 1))
            elif words[at].lower not in SEPARATORS:
                runs.append([])
        run = next((run for run in runs if span in run), [span])
        return run if self._reading.lower(run[-1].start - 1) in ("and", "&") else [span]


def _meaning(option: Option, slot: Slot) -> tuple[object, ...]:
    return slot.schema.get("default") if option.source == "nothing" else option.value, option.step, option.path


def _clash(first: Option, second: Option) -> bool:
    if first.step is not None:
        return (first.step, first.path) == (second.step, second.path)
    worded = first.source == second.source == "words"
    return worded and first.span.start < second.span.stop and second.span.start < first.span.stop
