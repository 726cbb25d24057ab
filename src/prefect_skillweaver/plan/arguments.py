"""The values that a call gets: references resolved, spellings settled by the schema, and checked."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from prefect_skillweaver.errors import PlanError, ResolutionError
from prefect_skillweaver.plan import document
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.plan.references import Bindings, StepRef, parse, resolve
from prefect_skillweaver.plan.schemas import Shape, json_type
from prefect_skillweaver.skills.model import Schema, Skill
from prefect_skillweaver.values import NoJsonFormError, shorten, to_json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_ITEMS = 50_000
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Key = TypeVar("Key")
Value = TypeVar("Value")


def _kept_with_its_argument(function: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """Cache weakly: each run lists its servers anew, so an `lru_cache` would fill with old skills."""
    kept: WeakKeyDictionary[Key, Value] = WeakKeyDictionary()

    @wraps(function)
    def cached(key: Key) -> Value:
        if key not in kept:
            kept[key] = function(key)
        return kept[key]

    return cached


def step_arguments(step: Step, skill: Skill, bindings: Bindings) -> dict[str, Any]:
    """Exactly what the step's call is given."""
    shapes = parameter_shapes(skill)
    arguments = {}
    for name, written in step.arguments.items():
        value, shape = resolve(written, bindings), shapes.get(name, Shape.of({}))
        # Records from another step go through untouched: there may be millions, and nobody typed them.
        is_records = isinstance(value, dict) or (isinstance(value, list) and _is_bulk(value, shape))
        passed_on = is_records and isinstance(parse(written), StepRef)
        arguments[name] = value if passed_on else conform(value, shape)
    return arguments


def _is_bulk(items: list[Any], shape: Shape) -> bool:
    kind = json_type(items[0]) if items else None
    return kind not in ("string", "integer", "number") or kind in shape.item.types


def items_of(for_each: Any, bindings: Bindings) -> list[Any]:
    """The items that a step is called for."""
    items = resolve(for_each, bindings)
    if not isinstance(items, list | tuple):
        raise ResolutionError(f"for_each needs a list, but got a {type(items).__name__}. Pick a list with $path.")
    if len(items) > MAX_ITEMS:
        raise ResolutionError(f"for_each got {len(items):,} items, and the limit is {MAX_ITEMS:,}. Work in batches.")
    return list(items)


def holds(when: Any, bindings: Bindings) -> bool:
    """Whether a condition is met. Null, zero, what is empty, and the texts `false`, `no` and `off` are not."""
    value = resolve(when, bindings)
    if isinstance(value, str):
        return _TRUTH.get(value.strip().lower(), bool(value.strip()))
    try:
        return bool(value)
    except (ValueError, TypeError) as cause:
        raise ResolutionError(f"`when` got a {type(value).__name__}, which is neither true nor false.") from cause


@_kept_with_its_argument
def parameter_shapes(skill: Skill) -> dict[str, Shape]:
    return Shape.of(skill.input_schema).fields


def conform(value: Any, shape: Shape) -> Any:
    """Convert between numbers and text where the schema asks for it. What needs no change is not copied."""
    if type(value) is list and (item := shape.item).types:
        items = [conform(entry, item) for entry in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if type(value) is dict and (fields := shape.fields):
        changed = {
            key: new for key in fields if key in value and (new := conform(value[key], fields[key])) is not value[key]
        }
        return value | changed if changed else value
    if type(value) not in (str, int, float, bool, document.Numeral):
        return value
    kind, wanted = json_type(value), shape.types
    if not wanted or kind in wanted or (kind == "integer" and "number" in wanted):
        return float(value) if wanted and isinstance(value, document.Numeral) else value
    if isinstance(value, str):
        return _read(value, wanted)
    if isinstance(value, float) and "integer" in wanted and value.is_integer():
        return int(value)
    if "string" in wanted:
        return value.text if isinstance(value, document.Numeral) else str(value).lower()
    return value


def _read(text: str, wanted: frozenset[str]) -> Any:
    word = text.strip()
    if "boolean" in wanted and word.lower() in _TRUTH:
        return _TRUTH[word.lower()]
    number = int(word) if word.isascii() and word.isdigit() and len(word) < 100 else document.scalar(word)
    if json_type(number) == "integer" and wanted & {"integer", "number"}:
        return number
    return float(number) if isinstance(number, float) and "number" in wanted else text


def validate(skill: Skill, arguments: Mapping[str, Any]) -> str | None:
    """Why arguments fail the skill's input schema. One with no JSON form is left to the skill's own types."""
    data, opaque = {}, set()
    for name, value in arguments.items():
        try:
            data[name] = to_json(value)
        except NoJsonFormError:
            data[name] = None
            opaque.add(name)
    return _first_fault(_validator_of(skill), data, opaque)


def misfit(value: Any, shape: Shape) -> str | None:
    """Why a value of plain data fails a schema."""
    return _first_fault(_validator_at(shape), value, set())


def _first_fault(validator: "Validator", data: Any, ignored: set[str]) -> str | None:
    from referencing.exceptions import Unresolvable

    try:
        for fault in validator.iter_errors(data):
            if not (fault.path and fault.path[0] in ignored):
                place = ".".join(map(str, fault.path))
                return f"{place}: {shorten(fault.message, 200)}" if place else shorten(fault.message, 200)
    except Unresolvable:
        pass  # A remote $ref is never fetched, so what it says is unknown.
    except RecursionError:
        return "its schema refers to itself without end"
    return None


@_kept_with_its_argument
def _validator_of(skill: Skill) -> "Validator":
    return _validator(skill.input_schema)


@_kept_with_its_argument
def _validator_at(shape: Shape) -> "Validator":
    return _validator(shape.root).evolve(schema=dict(shape.schema))


def _validator(schema: Schema) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    kind = validators.validator_for(schema, default=Draft202012Validator)
    return kind(dict(schema), registry=Registry())


def schema_fault(schema: Schema) -> str | None:
    """Why something is not a JSON Schema."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as fault:
        return shorten(fault.message, 200)
    return None


def parameter_values(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each of the plan's parameters. Text, as typed on a command line, is read by the schema."""
    if unknown := sorted(given.keys() - plan.parameters.keys()):
        known = ", ".join(plan.parameters) or "none"
        raise PlanError(f"The plan has no parameter {', '.join(unknown)}. Its parameters are: {known}.")
    if missing := [name for name, schema in plan.parameters.items() if name not in given and "default" not in schema]:
        raise PlanError(f"The plan needs a value for {', '.join(missing)}. Give it with -p {missing[0]}=VALUE.")
    values = {}
    for name, schema in plan.parameters.items():
        shape = Shape.of(schema)
        value = given.get(name, schema.get("default"))
        if isinstance(value, str) and shape.types & {"array", "object"} and "string" not in shape.types:
            value = _read_collection(name, value, shape)
        values[name] = value = conform(value, shape)
        if (
            name in given
            and shape.types
            and value != schema.get("default", ...)
            and (fault := _given_fault(value, shape))
        ):
            raise PlanError(f"The parameter {name} has a bad value: {fault}. Give it a value that fits.")
    return values


def _read_collection(name: str, text: str, shape: Shape) -> Any:
    if text.lstrip().startswith(("[", "{")):
        try:
            return document.loads(text)
        except ValueError as cause:
            raise PlanError(f"The parameter {name} is not valid JSON: {cause}. Correct it.") from cause
    return [text] if "array" in shape.types else text


def _given_fault(value: Any, shape: Shape) -> str | None:
    try:
        return misfit(to_json(value), shape)
    except NoJsonFormError as cause:
        return str(cause)
