"""Write the model's calls down as a plan. Values of the request become parameters, and invented ones never do."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from prefect_skillweaver.files import faults
from prefect_skillweaver.llm import grammar
from prefect_skillweaver.llm.prompts import as_data
from prefect_skillweaver.plan.checker import check
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.schemas import NoSuchFieldError, Shape
from prefect_skillweaver.router.assemble import fresh_name
from prefect_skillweaver.router.llm.answer import Call, Served, Shared
from prefect_skillweaver.router.llm.grounding import Grounds
from prefect_skillweaver.router.llm.offer import FIELD_TYPES, RELATIVE_DAY, WORDING, Part
from prefect_skillweaver.skills.builtin import ASK
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import canonical

_IN_TURN = re.compile(r"\b(then|after|afterwards|before|once|finally|followed by)\b", re.IGNORECASE)
_SIDE_BY_SIDE = re.compile(r"\b(in parallel|at the same time|simultaneously|concurrently|meanwhile)\b", re.IGNORECASE)
_TESTED_VALUE = re.compile(r"'([^']*)'|`\"?([^`\"]*)\"?`")


class _UnusableError(ValueError):
    """A call cannot be written down as a step."""


@dataclass
class Binding:
    """A plan, and all that is wrong with it, by the position of the part."""

    plan: Plan | None = None
    steps: list[list[Step]] = field(default_factory=list)
    """Those that serve each part. There are none where no skill fits."""
    errors: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Why the plan cannot run."""
    invented: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Optional values that the request does not give. They stay in the plan, which is then only a guess."""
    withheld: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Required values that the request does not give. They are left for the person to supply."""

    def findings(self) -> list[str]:
        groups = (self.errors, self.invented, self.withheld)
        return [f"Part {at + 1}: {text}" for group in groups for at, texts in group.items() for text in texts]


def bind(grounds: Grounds, parts: Sequence[Part], served: Sequence[Served], library: Library) -> Binding:
    return _Binder(grounds, parts, library).bind(served)


class _Binder:
    def __init__(self, grounds: Grounds, parts: Sequence[Part], library: Library) -> None:
        self.grounds, self.parts, self.library = grounds, parts, library
        self.binding = Binding()
        self.steps: list[Step] = []
        self.part_of: dict[str, int] = {}
        self.parameters: dict[str, dict[str, Any]] = {}
        self._shared: dict[tuple[str, str], str] = {}
        self._behind: dict[str, set[str]] = {}
        self._each: dict[str, Any] | None = None
        request = grounds.request
        self._reads_in_turn = bool(_IN_TURN.search(request)) and not _SIDE_BY_SIDE.search(request)

    @property
    def at(self) -> int:
        return len(self.binding.steps) - 1

    def bind(self, served: Sequence[Served]) -> Binding:
        binding = self.binding
        for part, how in zip(self.parts, served, strict=False):
            binding.steps.append(binding.steps[how.done_by - 1][-1:] if isinstance(how, Shared) else [])
            calls = how if isinstance(how, list) else []
            for position, call in enumerate(calls):
                skill = next(skill for skill in part.skills if skill.id == call.skill)
                if not (skill.policy.read_only and call in calls[:position] and not _refers(call)):
                    self._add(call, skill)
        if self.steps:
            name = "-".join(dict.fromkeys([self.steps[0].id, self.steps[-1].id])).replace("_", "-")
            binding.plan = Plan(
                name=name, request=self.grounds.request, parameters=self.parameters, steps=tuple(self.steps)
            )
            for finding in check(binding.plan, self.library, live=False):
                if finding.severity == "error":
                    binding.errors[self.part_of.get(finding.step or "", self.at)].append(str(finding))
        return binding

    def _add(self, call: Call, skill: Skill) -> None:
        self._each = None
        name, text = fresh_name(skill.name, self.part_of), self.parts[self.at].text
        try:
            arguments = self._arguments(call, skill)
            when = self._condition(call)
            step = Step(id=name, skill=skill.id, arguments=arguments, for_each=self._each, when=when)
        except (_UnusableError, ValidationError) as cause:
            fault = faults(cause) if isinstance(cause, ValidationError) else cause
            self.binding.errors[self.at].append(f"{skill.id}: {fault}.")
            return
        step = step.model_copy(update={"after": self._order(step, skill), "why": f'Serves "{text}"'})
        self.steps.append(step)
        self.binding.steps[self.at].append(step)
        self.part_of[name] = self.at

    def _arguments(self, call: Call, skill: Skill) -> dict[str, Any]:
        given = dict(call.arguments)
        arguments: dict[str, Any] = {}
        shapes = Shape.of(skill.input_schema).fields
        if skill.kind == "instructions":
            wording = self.grounds.request if len(self.parts) == 1 else self.parts[self.at].text
            arguments = {name: wording for name in WORDING if name in shapes}
        if skill.id == ASK.id and (fields := given.pop("fields", None)):
            arguments["output"] = _output(fields)
        for name in dict.fromkeys([*(name for name in shapes if name in given), *skill.required, *given]):
            if name not in arguments and (value := self._value(skill, name, given.get(name), shapes)) is not None:
                arguments[name] = value
        return arguments

    def _value(self, skill: Skill, name: str, value: Any, shapes: dict[str, Shape]) -> Any:
        shape, required = shapes.get(name, Shape.of({})), name in skill.required
        match value:
            case {"from": int(number), **rest} if rest.keys() <= {"path"}:
                return self._reference(number, str(value.get("path") or ""), shape)
            case {"days_from_today": int(days)} if RELATIVE_DAY.search(self.grounds.request.lower()):
                return {"$date": {"days": days}}
        if value in (None, "", [], {}):
            return self._parameter(name, shape, None) if required else None
        if self.grounds.says(name, value, shape):
            is_choice = any("enum" in option.schema for option in shape.options())
            return self._parameter(name, shape, value if is_choice else self.grounds.spelling(value))
        if not required and "default" in shape.schema and canonical(value) == canonical(shape.schema["default"]):
            return None
        said = f"The request does not give {as_data(value, 80)} for {name}."
        (self.binding.withheld if required else self.binding.invented)[self.at].append(said)
        return self._parameter(name, shape, None if required else value)

    def _parameter(self, name: str, shape: Shape, value: Any) -> dict[str, str]:
        # A value that is said once is one parameter. Two that are missing may differ, even under one name.
        key = (name, f"missing {len(self.steps)}" if value is None else canonical(value))
        if key not in self._shared:
            self._shared[key] = fresh_name(name, self.parameters)
            schema = dict(grammar.simplified(shape, nesting=0 if "object" in shape.types else 1))
            if about := str(shape.schema.get("description") or ""):
                schema["description"] = about.split("\n")[0][:200]
            self.parameters[self._shared[key]] = schema | ({} if value is None else {"default": value})
        return {"$param": self._shared[key]}

    def _source(self, number: int, path: str) -> Step:
        """The latest step of a part, or the latest one whose result has the path."""
        if not 0 < number <= self.at + 1 or not (steps := self.binding.steps[number - 1]):
            raise _UnusableError(f"part {number} has no result before this call")
        for step in reversed(steps):
            try:
                Shape.of(self.library.get(step.skill).output_schema).at(path or None)
            except (NoSuchFieldError, ValueError):
                continue
            return step
        return steps[-1]

    def _reference(self, number: int, path: str, target: Shape) -> dict[str, Any]:
        source = self._source(number, path)
        if source.for_each is not None:
            path = f"[*].{path}" if path[:1] not in ("", "[") else f"[*]{path}"
        items, repeats, within = path.partition("[*]")
        if not repeats or "array" in target.types or not target.types:
            return {"$step": source.id} | ({"$path": path} if path not in ("", "[*]") else {})
        each = {"$step": source.id} | ({"$path": items} if items else {})
        if self._each not in (None, each):
            raise _UnusableError("a call can repeat over one list only")
        self._each = each
        return {"$item": within.removeprefix(".")}

    def _condition(self, call: Call) -> dict[str, str] | None:
        """A step's `when`. A condition on the list that the step repeats over filters that list instead."""
        if call.only_if is None:
            return None
        source, test = self._source(call.only_if.part, ""), call.only_if.test
        for value in (quoted or raw for quoted, raw in _TESTED_VALUE.findall(test)):
            if value not in ("", "true", "false", "null", "0") and not self.grounds.says("", value, Shape.of({})):
                self.binding.invented[self.at].append(f"The request does not give {as_data(value, 80)} to test for.")
        if self._each is None or self._each["$step"] != source.id:
            return {"$step": source.id, "$path": test}
        self._each["$path"] = f"{self._each.get('$path', '')}[?{test}]"
        return None

    def _order(self, step: Step, skill: Skill) -> tuple[str, ...]:
        """A write keeps its place among all the other steps, and a read does if the wording gives an order."""
        behind = self._behind[step.id] = {name for source in step.inputs for name in (source, *self._behind[source])}
        waits = []
        for other in reversed(self.steps):
            writes = not (skill.policy.read_only and self.library.get(other.skill).policy.read_only)
            if other.id not in behind and (writes or (self._reads_in_turn and self.part_of[other.id] != self.at)):
                waits.append(other.id)
                behind |= {other.id, *self._behind[other.id]}
        return tuple(reversed(waits))


def _refers(call: Call) -> bool:
    return any(isinstance(value, dict) and "from" in value for value in call.arguments.values())


def _output(fields: Any) -> dict[str, Any]:
    try:
        types = {str(one["name"]): FIELD_TYPES[FIELD_TYPES.index(one["type"])] for one in fields}
    except (TypeError, KeyError, ValueError):
        raise _UnusableError(f"each of its fields needs a name, and a type from {', '.join(FIELD_TYPES)}") from None
    return dict(grammar.record({name: {"type": kind} for name, kind in types.items()}))
