"""Write bound calls down as a plan: name the steps, lift values into parameters, and keep writes in order."""

import keyword
import re
from collections.abc import Collection, Sequence
from typing import Any

from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import references
from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.clauses import wording
from prefect_skillweaver.router.results import list_of
from prefect_skillweaver.router.slots import Slot, step_into
from prefect_skillweaver.router.words import Reading
from prefect_skillweaver.values import shorten

_SIDE_BY_SIDE = re.compile(r"\b(in parallel|at the same time|simultaneously|concurrently|meanwhile)\b", re.IGNORECASE)
_IN_TURN = {"then", "after", "afterwards", "before", "once", "next", "finally", "lastly", "followed", "subsequently"}


class Assembly:
    """The plan of some calls, and the parameter that each of their values became."""

    def __init__(self, reading: Reading, calls: Sequence[Call]) -> None:
        self._parameters: dict[str, dict[str, Any]] = {}
        self._shared: dict[object, str] = {}
        self._ids: dict[str, None] = {}
        self._steps: list[Step] = []
        self.names: dict[tuple[int, str], str] = {}
        """By the position of a call and the key of a slot."""
        for call, waits in zip(calls, _order(reading, calls), strict=True):
            self._steps.append(self._step(reading, call, waits))
        name = "-".join(dict.fromkeys([self._steps[0].id, self._steps[-1].id])).replace("_", "-")
        self.plan = Plan(name=name, request=reading.request, parameters=self._parameters, steps=tuple(self._steps))

    def _step(self, reading: Reading, call: Call, waits: Sequence[int]) -> Step:
        said = shorten(" ".join(wording(reading, call.clause).split()), 200)
        name = fresh_name(call.skill.name, self._ids)
        self._ids[name] = None
        return Step(
            id=name,
            skill=call.skill.id,
            arguments=self._fields(call, None),
            for_each=self._items(call),
            when=call.when and self._reference(*call.when),
            after=tuple(self._steps[step].id for step in waits),
            why=f'Supplies "{said}"' if call.implied else f'Serves "{said}"',
        )

    def _fields(self, call: Call, parent: Slot | None) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        missing = call.missing
        for slot in call.fields_of(parent):
            if option := call.arguments.get(slot.key):
                fields[slot.name] = self._value(call, slot, option)
            elif call.has_fields_filled(slot):
                inner = self._fields(call, slot)
                fields[slot.name] = [inner] if slot.type == "array" else inner
            elif slot in missing:
                # A compound name, such as `repo_path`, means one thing throughout a source; a bare `path` does not.
                scope = call.skill.source if len(slot.stems) > 1 else len(self._steps)
                fields[slot.name] = self._parameter(slot, (scope, slot.name, slot.type), {})
            elif slot.required:
                fields[slot.name] = slot.schema.get("default", [])
        return fields

    def _value(self, call: Call, slot: Slot, option: Option) -> Any:
        if option.step is None or option.field is None:
            if any(references(option.value)):
                return option.value
            # A value that is said once is one parameter.
            return self._parameter(slot, (slot.name, option.span, repr(option.value)), {"default": option.value})
        if option.source == "each":
            return {"$item": "@" if list_of(option.field) is option.field else step_into(option.field.name)}
        reference = self._reference(option.step, option.field.path)
        return {"$template": "{0}", "$refs": [reference]} if option.way == "text" else reference

    def _parameter(self, slot: Slot, identity: object, default: dict[str, Any]) -> dict[str, str]:
        if identity not in self._shared:
            self._shared[identity] = fresh_name(slot.name, self._parameters)
            self._parameters[self._shared[identity]] = _schema(slot) | default
        self.names[len(self._steps), slot.key] = self._shared[identity]
        return {"$param": self._shared[identity]}

    def _items(self, call: Call) -> dict[str, str] | None:
        for option in call.arguments.values():
            if (
                option.source == "each"
                and option.step is not None
                and option.field
                and (items := list_of(option.field))
            ):
                return self._reference(option.step, (items.path or "") + (f"[?{call.only}]" if call.only else ""))
        return None

    def _reference(self, step: int, path: str | None) -> dict[str, str]:
        return {"$step": self._steps[step].id} | ({"$path": path} if path and path != "@" else {})


def _order(reading: Reading, calls: Sequence[Call]) -> list[list[int]]:
    """For each call, the earlier ones that it must wait for and does not already follow through its arguments."""
    ancestors: list[int] = []  # Sets of positions, as bits.
    orders, writers = [], 0
    for position, call in enumerate(calls):
        sources = {option.step for option in call.arguments.values() if option.step is not None}
        behind = 0
        for step in sources | ({call.when[0]} if call.when else set()):
            behind |= ancestors[step] | 1 << step
        opening = position
        while opening and calls[opening - 1].clause is call.clause:
            opening -= 1
        reordered = opening > 0 and calls[opening - 1].clause.span.start > call.clause.span.stop - 1
        cued = reordered or bool(_IN_TURN & set(call.clause.lead))
        wanted = (1 << position) - 1 if not call.skill.policy.read_only else writers | ((1 << opening) - 1) * cued
        if opening and _SIDE_BY_SIDE.search(reading.gist(call.clause.span)):
            wanted &= ~(1 << opening - 1)
        waits = []
        while pending := wanted & ~behind:
            waits.append(pending.bit_length() - 1)
            behind |= ancestors[waits[-1]] | 1 << waits[-1]
        ancestors.append(behind)
        orders.append(waits[::-1])
        writers |= (not call.skill.policy.read_only) << position
    return orders


def _schema(slot: Slot) -> dict[str, Any]:
    schema: dict[str, Any] = {} if slot.type == "any" else {"type": slot.type}
    if slot.type == "array" and slot.item_type != "any":
        schema["items"] = {"type": slot.item_type}
    elif slot.choices and slot.type != "array":
        schema["enum"] = list(slot.choices)
    return schema | ({"description": slot.description.split("\n")[0][:200]} if slot.description else {})


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    """An identifier like `wanted` that is not taken."""
    base = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")[:60] or "value"
    base = base if base.isidentifier() and not keyword.iskeyword(base) else f"the_{base}"
    return next(name for n in range(1, len(taken) + 2) if (name := base if n == 1 else f"{base}_{n}") not in taken)
