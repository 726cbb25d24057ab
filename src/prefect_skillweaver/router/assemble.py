"""Write bound calls down as a plan: name the steps, lift values into parameters, and keep writes in order."""

import keyword
import re
from collections.abc import Collection, Sequence
from typing import Any

from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.router.bind import Call
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import Reading

_SIDE_BY_SIDE = re.compile(r"\b(in parallel|at the same time|simultaneously|concurrently|meanwhile)\b", re.IGNORECASE)
_IN_TURN = {"then", "after", "afterwards", "before", "once", "next", "finally", "lastly", "followed", "subsequently"}


def assemble(reading: Reading, calls: Sequence[Call], *, unsure: bool) -> Plan:
    parameters: dict[str, dict[str, Any]] = {}
    shared: dict[object, str] = {}
    steps: list[Step] = []
    ids: list[str] = []
    for call, waits in zip(calls, _order(reading, calls), strict=True):
        arguments: dict[str, Any] = {}
        for slot in inputs(call.skill):
            option = call.arguments.get(slot.name)
            if option and option.step is not None:
                arguments[slot.name] = {"$step": ids[option.step]} | ({"$path": option.path} if option.path else {})
            elif option or slot.required:
                # A value that is said once is one parameter. So is a missing one that several tools of a source need.
                key = (slot.name, option.span, repr(option.value)) if option else _missing_key(call, slot, len(ids))
                if key not in shared:
                    shared[key] = fresh_name(slot.name, parameters)
                    parameters[shared[key]] = _schema(slot) | ({"default": option.value} if option else {})
                arguments[slot.name] = {"$param": shared[key]}
        ids.append(fresh_name(call.skill.name, ids))
        said = " ".join(reading.text(call.clause.span).split()).rstrip(",.;")
        why = f'Supplies what "{said}" works on' if call.implied else f'Serves "{said}"'
        after = tuple(ids[step] for step in waits)
        steps.append(Step(id=ids[-1], skill=call.skill.id, arguments=arguments, after=after, why=why))
    name = "-".join(dict.fromkeys([ids[0], ids[-1]])).replace("_", "-")
    status: Any = "unsure" if unsure else None
    return Plan(name=name, status=status, request=reading.request, parameters=parameters, steps=tuple(steps))


def _missing_key(call: Call, slot: Slot, position: int) -> object:
    """A compound name, such as `repo_path`, means one thing throughout a source; a bare `path` does not."""
    return (call.skill.source, slot.name, slot.type) if len(slot.stems) > 1 else (position, slot.name)


def _order(reading: Reading, calls: Sequence[Call]) -> list[list[int]]:
    """For each call, the earlier ones that it must wait for and does not already follow through its arguments."""
    ancestors: list[set[int]] = []
    orders = []
    for position, call in enumerate(calls):
        sources = {option.step for option in call.arguments.values() if option.step is not None}
        behind = sources.union(*(ancestors[step] for step in sources))
        beside = calls[position - 1].clause if _SIDE_BY_SIDE.search(reading.gist(call.clause.span)) else None
        waits = []
        for step in reversed(range(position)):
            other = calls[step]
            writes = not (call.skill.policy.read_only and other.skill.policy.read_only)
            cued = other.clause is not call.clause and bool(_IN_TURN & set(call.clause.lead))
            cued = cued or other.clause.span.start > call.clause.span.start
            if step not in behind and other.clause is not beside and (writes or cued):
                waits.append(step)
                behind |= {step, *ancestors[step]}
        ancestors.append(behind)
        orders.append(waits[::-1])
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
