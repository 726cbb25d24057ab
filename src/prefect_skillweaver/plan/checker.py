"""Everything that is wrong with a plan, found before anything runs."""

import difflib
import graphlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from prefect_skillweaver.errors import LibraryError, PlanError
from prefect_skillweaver.plan import drift
from prefect_skillweaver.plan.arguments import conform, misfit, parameter_shapes, schema_fault
from prefect_skillweaver.plan.fit import Fit, edge_fit, shape_fit
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import (
    Bindings,
    ItemRef,
    ParamRef,
    RelativeDate,
    StepRef,
    Template,
    Verbatim,
    parse,
    references,
    resolve,
)
from prefect_skillweaver.plan.schemas import NoSuchFieldError, Shape
from prefect_skillweaver.skills.builtin import result_schema
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

_UNKNOWN = Shape.of({})


@dataclass(frozen=True)
class Finding:
    """One fault, with its place and its fix. Only an error stops a run."""

    step: str | None
    message: str
    fix: str
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        return f"{f'step {self.step}: ' if self.step else ''}{self.message} {self.fix}"


def check(plan: Plan, library: Library, *, live: bool = True) -> list[Finding]:
    """Every finding about a plan. It calls no skill. If `live`, it asks the plan's servers what they offer today."""
    if live:
        library.refresh({step.skill for step in plan.steps})
    return list(_Checker(plan, library).findings())


def require_valid(plan: Plan, library: Library) -> list[Finding]:
    """Raise PlanError with all the errors, or return the lesser findings."""
    findings = check(plan, library)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise PlanError("\n".join([f"The plan {plan.name} cannot run.", *(f"- {error}" for error in errors)]))
    return findings


def require_runnable(plan: Plan, library: Library) -> list[Finding]:
    """As `require_valid`, and refuse skills that can only be planned."""
    findings = require_valid(plan, library)
    for step in plan.steps:
        if (skill := library.get(step.skill)).kind == "catalog":
            raise PlanError(f"{skill.id} is only described in a catalogue, so it cannot run. Add its real source.")
        if skill.kind == "instructions" and not library.config.llm.is_set:
            raise PlanError(f"{skill.id} is a set of instructions, which a language model must follow. Set [llm].")
    return findings


def _choose(name: str, known: Collection[str], what: str) -> str:
    if close := difflib.get_close_matches(name, list(known)[:1000], n=1):
        return f"Did you mean {close[0]}?"
    return f"The {what} are: {', '.join(list(known)[:20])}." if known else f"There are no {what}."


class _Checker:
    def __init__(self, plan: Plan, library: Library) -> None:
        self.plan = plan
        self.steps = {step.id: step for step in plan.steps}
        self.skills: dict[str, Skill] = {}
        self.missing: dict[str, str] = {}
        for name in {step.skill for step in plan.steps}:
            try:
                self.skills[name] = library.get(name)
            except LibraryError as error:
                self.missing[name] = str(error)
        self.bad_schemas = {name: fault for name, schema in plan.parameters.items() if (fault := schema_fault(schema))}

    def findings(self) -> Iterator[Finding]:
        yield from self.whole_plan()
        for step in self.plan.steps:
            yield from self.links(step)
            if step.skill in self.missing:
                cause, _, fix = self.missing[step.skill].partition(". ")
                yield Finding(step.id, f"{cause.rstrip('.')}.", fix or "`skillweaver skills` lists the skills.")
            else:
                yield from self.call(step, self.skills[step.skill])
                yield from self.drift(step, self.skills[step.skill])

    def whole_plan(self) -> Iterator[Finding]:
        if self.plan.status == "unsure":
            yield Finding(None, "The plan is a guess.", "Review it, then remove its line `status: unsure`.")
        for name, count in Counter(step.id for step in self.plan.steps).items():
            if count > 1:
                yield Finding(name, f"{count} steps have this id.", "Give each its own.")
        for name, schema in self.plan.parameters.items():
            shape = Shape.of(schema)
            if fault := self.bad_schemas.get(name):
                yield Finding(None, f"The parameter {name} has a bad schema: {fault}.", "Write it as JSON Schema.")
            elif schema.get("default") is not None and (fault := misfit(conform(schema["default"], shape), shape)):
                yield Finding(None, f"The default of {name} does not fit: {fault}.", "Correct it, or its schema.")
        yield from self.cycles()

    def cycles(self) -> Iterator[Finding]:
        try:
            graphlib.TopologicalSorter({step.id: step.upstream for step in self.plan.steps}).prepare()
        except graphlib.CycleError:
            import networkx

            graph = self.plan.graph
            for group in networkx.strongly_connected_components(graph):
                first = min(group)
                if len(group) > 1 or graph.has_edge(first, first):
                    ring = [edge[0] for edge in networkx.find_cycle(graph.subgraph(group), first)]
                    path = " → ".join([*ring, ring[0]])
                    yield Finding(first, f"The steps form a cycle: {path}.", "Remove one of these links.")

    def links(self, step: Step) -> Iterator[Finding]:
        for name in step.upstream:
            if name not in self.steps:
                yield Finding(step.id, f"It refers to a missing step, {name}.", _choose(name, self.steps, "steps"))
        for reference in step.references():
            if isinstance(reference, ParamRef) and reference.name not in self.plan.parameters:
                fix = _choose(reference.name, self.plan.parameters, "parameters")
                yield Finding(step.id, f"It refers to a missing parameter, {reference.name}.", fix)
            try:
                self.shape(reference, step)
            except NoSuchFieldError as error:
                yield self.missing_field(step, reference, error)
        outside = [step.for_each, step.when] if step.for_each is not None else [step.when, *step.arguments.values()]
        if any(isinstance(reference, ItemRef) for reference in references(outside)):
            fix = "Use it only in the arguments of a step with for_each; filter items with $path."
            yield Finding(step.id, "$item has no item here.", fix)
        if step.when is not None and not isinstance(parse(step.when), ParamRef | StepRef | ItemRef):
            yield Finding(
                step.id, "`when` is not a reference.", "Write {$step: ID, $path: CONDITION} or {$param: NAME}."
            )
        items = self.known_shape(step.for_each, step)
        is_literal = step.for_each is not None and parse(step.for_each) is None
        if (is_literal and not isinstance(step.for_each, list)) or (items.types and "array" not in items.types):
            yield Finding(step.id, "`for_each` is not a list.", "Point it at a list, with $path if need be.")

    def missing_field(self, step: Step, reference: Any, error: NoSuchFieldError) -> Finding:
        source = self.steps.get(reference.step) if isinstance(reference, StepRef) else None
        owner = f"The result of {source.id}" if source else "An item"
        # A Python type lists all its fields; a server may return more than its schema says.
        sure = source is None or self.skills[source.skill].kind != "mcp"
        fix = _choose(error.name, error.fields, "fields")
        return Finding(step.id, f"{owner} has no field {error.name}.", fix, "error" if sure else "warning")

    def shape(self, reference: Any, step: Step) -> Shape:
        match reference:
            case ParamRef(name):
                return Shape.of(self.plan.parameters.get(name))
            case StepRef(name, path) if name in self.steps and self.steps[name].skill in self.skills:
                result = Shape.of(result_schema(self.skills[self.steps[name].skill], self.steps[name].arguments))
                if self.steps[name].for_each is not None:
                    result = Shape({"type": "array", "items": result.schema}, result.root)
                return result.at(path)
            case ItemRef(path) if not isinstance(parse(step.for_each), ItemRef):
                return self.known_shape(step.for_each, step).item.at(path)
            case Template() | RelativeDate():
                return Shape.of({"type": "string"})
        return _UNKNOWN

    def known_shape(self, value: Any, step: Step) -> Shape:
        try:
            return self.shape(parse(value), step)
        except NoSuchFieldError:
            return _UNKNOWN

    def call(self, step: Step, skill: Skill) -> Iterator[Finding]:
        for name in skill.required:
            if name not in step.arguments:
                yield Finding(step.id, f"{skill.id} needs the argument {name}.", f"Add {name} under `arguments`.")
        shapes = parameter_shapes(skill)
        takes_more = skill.input_schema.get("additionalProperties", "properties" not in skill.input_schema)
        for name, value in step.arguments.items():
            if name in shapes:
                yield from self.argument(step, skill, name, value, shapes[name])
            elif not takes_more:
                yield Finding(step.id, f"{skill.id} has no argument {name}.", _choose(name, shapes, "arguments"))
        if step.retries and not (skill.policy.read_only or skill.policy.idempotent):
            fix = f"Remove `retries`, or declare {skill.id} idempotent or read_only."
            yield Finding(step.id, "A retry could repeat this write.", fix)

    def argument(self, step: Step, skill: Skill, name: str, value: Any, target: Shape) -> Iterator[Finding]:
        reference = parse(value)
        if all(isinstance(inner, Verbatim) for inner in references(value)):
            if fault := misfit(conform(resolve(value, Bindings()), target), target):
                yield Finding(step.id, f"The argument {name} does not fit: {fault}.", "Correct its value.")
        elif reference is not None:
            yield from self.edge(step, skill, name, value, target)
        elif target.types and ("object" if isinstance(value, dict) else "array") not in target.types:
            yield Finding(step.id, f"The argument {name} must be {target.describe()}.", "Correct its value.")
        else:
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                part = target.fields.get(str(key), _UNKNOWN) if isinstance(value, dict) else target.item
                yield from self.argument(step, skill, f"{name}.{key}", inner, part)

    def edge(self, step: Step, skill: Skill, name: str, value: Any, target: Shape) -> Iterator[Finding]:
        reference, source = parse(value), self.known_shape(value, step)
        fit, origin, given = shape_fit(source, target), "its value", source.describe()
        if isinstance(reference, StepRef):
            before = self.steps.get(reference.step)
            if before is None or before.skill not in self.skills:
                return
            producer, origin = self.skills[before.skill], f"the result of {before.id}"
            if reference.path:
                origin = f"{reference.path} of {before.id}"
            elif before.for_each is None and name in skill.parameters and producer.kind != "instructions":
                fit, given = edge_fit(producer, None, skill, name), _type_name(producer.output_type, source)
        wanted = _type_name(skill.input_types.get(name, Any), target)
        if fit is Fit.NO:
            fix = "Pick a part that fits with $path, or put a step between them that converts it."
            yield Finding(step.id, f"The argument {name} takes {wanted}, but {origin} is {given}.", fix)
        elif fit is Fit.UNKNOWN and isinstance(reference, StepRef):
            message = f"Whether {origin} fits the argument {name} is unknown until the run."
            yield Finding(step.id, message, "Type hints or schemas on both sides would settle it.", "note")
        elif isinstance(reference, ParamRef) and reference.name not in self.bad_schemas:
            default = source.schema.get("default")
            if default is not None and (fault := misfit(conform(default, target), target)):
                message = f"The default of {reference.name} does not fit the argument {name}: {fault}."
                yield Finding(step.id, message, "Correct the default.")

    def drift(self, step: Step, skill: Skill) -> Iterator[Finding]:
        if (then := self.plan.schemas.get(step.skill)) is None:
            return
        now = drift.record(skill)
        if lines := drift.differences(then, now):
            message = "\n    ".join([f"{skill.id} has changed since the plan was saved:", *lines]) + "\n   "
            fix = f"Review the step, then remove {step.skill} under `schemas`; or plan again."
            yield Finding(step.id, message, fix, "error" if drift.breaks(then, now, step.arguments) else "warning")


def _type_name(hint: Any, shape: Shape) -> str:
    if hint is Any:
        return shape.describe()
    return hint.__name__ if isinstance(hint, type) else str(hint)
