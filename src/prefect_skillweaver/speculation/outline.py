"""A plan step as the predictor sees it: a function from a few fields of upstream results to its calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefect_skillweaver.plan.arguments import step_arguments
from prefect_skillweaver.plan.model import Step
from prefect_skillweaver.plan.references import Bindings, ItemRef, StepRef, Template, parse, references, resolve
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.calls import Call
from prefect_skillweaver.speculation.privacy import names_a_secret, takes_a_secret
from prefect_skillweaver.values import to_json

MAX_ITEMS = 100
"""Only the first items of a `for_each` are predicted."""


@dataclass(frozen=True)
class Field:
    """As much of a step's result as one reference needs, and so all that history keeps of it."""

    step: str
    path: str | None
    truth_only: bool = False
    """A condition needs only whether the value is true."""
    item_paths: tuple[str | None, ...] | None = None
    """A `for_each` needs only these parts of each item."""

    @cached_property
    def name(self) -> str:
        """The same for the same part of any step's result."""
        return repr((self.path, self.truth_only, self.item_paths))

    def read(self, result: Any) -> Any:
        """The field as JSON data that shares nothing with the result."""
        value = resolve({"$step": self.step, "$path": self.path}, Bindings(results={self.step: result}))
        if self.truth_only:
            return bool(value)
        return to_json(value) if self.item_paths is None else _rows(value, self.item_paths)


def _rows(items: Any, paths: tuple[str | None, ...]) -> list[Any]:
    """Each item cut down to some paths. The paths stay as keys, so that a secret's name is still seen."""
    if not isinstance(items, list | tuple):
        raise TypeError("for_each needs a list")
    cut = {path or "@": {"$item": path} for path in paths}
    return [
        {name: to_json(resolve(reference, Bindings(item=item))) for name, reference in cut.items()}
        for item in items[:MAX_ITEMS]
    ]


class Outline:
    """A step with each reference to a result pointed at a field, so that the plan's own resolver fills in guesses."""

    def __init__(self, step: Step, skill: Skill) -> None:
        self._skill = skill
        self._keys: dict[Field, str] = {}
        self.secret: set[Field] = set()
        """The fields whose name, or whose use, says that they hold a credential."""
        self._item_paths = tuple(dict.fromkeys(ref.path for ref in step.references() if isinstance(ref, ItemRef)))
        self._secret_items = False
        arguments = {
            name: self._point(value, takes_a_secret(name, skill.parameters.get(name, {})))
            for name, value in step.arguments.items()
        }
        items, when = parse(step.for_each), parse(step.when)
        self._items_are_rows = isinstance(items, StepRef)
        if isinstance(items, StepRef):
            for_each = self._refer(Field(items.step, items.path, item_paths=self._item_paths), self._secret_items)
        else:
            for_each = self._point(step.for_each, self._secret_items)
        self._step = step.model_copy(update={"arguments": arguments, "for_each": for_each})
        self.fields = tuple(self._keys)
        """What the arguments are made from."""
        self.condition = Field(when.step, when.path, truth_only=True) if isinstance(when, StepRef) else None

    def calls(self, values: Mapping[Field, Any], run: Bindings) -> list[Call]:
        """The calls that the step makes if its fields have these values."""
        results = {self._keys[field]: value for field, value in values.items()}
        rows: list[Any] = [None]
        if self._step.for_each is not None:
            items = resolve(self._step.for_each, Bindings(run.parameters, results, run.clock))
            rows = items if self._items_are_rows else _rows(items, self._item_paths)
        each = (Bindings(run.parameters, results, run.clock, row and list(row.values())) for row in rows)
        return [Call.of(self._skill, step_arguments(self._step, self._skill, bindings)) for bindings in each]

    def ruled_out(self, run: Bindings) -> bool:
        """Whether a condition that reads no result is false."""
        when = self._step.when
        if when is None or any(isinstance(ref, StepRef | ItemRef) for ref in references(when)):
            return False
        return not resolve(when, run)

    def _point(self, value: Any, secret: bool) -> Any:
        match parse(value):
            case StepRef(step, path):
                return self._refer(Field(step, path), secret)
            case ItemRef(path):
                self._secret_items |= secret
                return {"$item": f"[{self._item_paths.index(path)}]"}
            case Template(text, refs):
                return {"$template": text, "$refs": self._point(list(refs), secret or names_a_secret([text]))}
            case None if isinstance(value, dict):
                return {key: self._point(item, secret or names_a_secret([str(key)])) for key, item in value.items()}
            case None if isinstance(value, list):
                return [self._point(item, secret) for item in value]
        return value

    def _refer(self, field: Field, secret: bool) -> dict[str, str]:
        if secret or names_a_secret([field.step, field.path or ""]):
            self.secret.add(field)
        return {"$step": self._keys.setdefault(field, str(len(self._keys)))}
