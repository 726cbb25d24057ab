"""The plan: a frozen DAG of steps, as users keep it in YAML or JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from prefect_skillweaver.errors import PlanError
from prefect_skillweaver.files import faults, read_text, write_text
from prefect_skillweaver.plan import document
from prefect_skillweaver.plan.references import Reference, StepRef, references

if TYPE_CHECKING:
    import networkx

VERSION = 1
MAX_STEPS = 10_000


def _well_formed(value: Any) -> Any:
    document.check_shape(value)
    list(references(value))
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else () if value is None else value


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(str.strip)]
Value = Annotated[Any, AfterValidator(_well_formed)]
OrEmpty = BeforeValidator(lambda value: {} if value is None else value)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Step(_Frozen):
    """One call of a skill, or one call an item."""

    id: Name
    skill: Name
    arguments: Annotated[dict[str, Value], OrEmpty] = {}
    for_each: Value = None
    concurrency: Annotated[int, Field(ge=1)] | None = None
    """How many items of a `for_each` run at once."""
    when: Value = None
    after: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    retries: Annotated[int, Field(ge=0, le=100)] | None = None
    timeout: Annotated[float, Field(gt=0)] | None = None
    approval: bool = False
    why: str | None = None
    """The planner's reason for this skill."""

    def references(self) -> Iterator[Reference]:
        return references([*self.arguments.values(), self.for_each, self.when])

    @property
    def inputs(self) -> tuple[str, ...]:
        """The steps whose results it reads."""
        return tuple(dict.fromkeys(ref.step for ref in self.references() if isinstance(ref, StepRef)))

    @property
    def upstream(self) -> tuple[str, ...]:
        """The steps that it waits for."""
        return tuple(dict.fromkeys(self.inputs + self.after))


def _fields_by_name(output: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(output.get("fields", {}), dict):
        raise ValueError("`fields` must be a mapping")
    return output


class Recorded(_Frozen):
    """A skill as it was when the plan was made, without its wording."""

    read_only: bool = False
    input: dict[str, dict[str, Any]] = {}
    output: Annotated[dict[str, Any], AfterValidator(_fields_by_name)] | None = None


class Plan(_Frozen):
    """A DAG of steps, with its parameters."""

    version: Literal[1] = 1
    name: Name = "plan"
    status: Literal["unsure"] | None = None
    """Marks a guess, which is refused until a person removes the mark."""
    request: str | None = None
    parameters: Annotated[dict[Name, Annotated[dict[str, Any], OrEmpty]], OrEmpty] = {}
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=MAX_STEPS)]
    schemas: dict[str, Recorded] = {}

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Each pair of a step and a step that waits for it."""
        ids = {step.id for step in self.steps}
        return [(before, step.id) for step in self.steps for before in step.upstream if before in ids]

    @property
    def graph(self) -> "networkx.DiGraph[str]":
        """The steps as nodes, by id, each with the attributes `step` and `skill`."""
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph(name=self.name)
        graph.add_nodes_from((step.id, {"step": step, "skill": step.skill}) for step in self.steps)
        graph.add_edges_from(self.edges)
        return graph

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a YAML or JSON plan file."""
        return cls.loads(read_text(Path(path), error=PlanError), source=str(path))

    @classmethod
    def loads(cls, text: str, *, source: str = "The plan") -> Self:
        """Read a plan from YAML or JSON text."""
        try:
            data = document.loads(text)
        except ValueError as cause:
            raise PlanError(f"{source} is not valid YAML or JSON: {cause}. Correct it there.") from cause
        return cls.from_dict(data, source=source)

    @classmethod
    def from_dict(cls, data: Any, *, source: str = "The plan") -> Self:
        """Make a plan from plain data."""
        if not isinstance(data, dict):
            raise PlanError(f"{source} is not a plan. It must be a mapping with a list of `steps`.")
        if isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise PlanError(f"{source} has version {data['version']}. Upgrade prefect-skillweaver to read it.")
        try:
            document.check_shape(data)
            return cls.model_validate(data)
        except ValueError as cause:
            fault = faults(cause) if isinstance(cause, ValidationError) else cause
            raise PlanError(f"{source} is malformed. {fault}. Correct it there.") from cause

    def to_dict(self) -> dict[str, Any]:
        """The plan as plain data, without the keys that are at their defaults."""
        data: dict[str, Any] = {"version": self.version, "name": self.name} | self.model_dump(exclude_defaults=True)
        data["steps"] = [step | ({"after": list(step["after"])} if "after" in step else {}) for step in data["steps"]]
        return data

    def dumps(self) -> str:
        """The plan as YAML."""
        return document.dumps(self.to_dict())

    def save(self, path: str | Path) -> None:
        """Write the plan as JSON if the name ends in `.json`, and as YAML otherwise."""
        as_json = Path(path).suffix.lower() == ".json"
        write_text(Path(path), document.dumps_json(self.to_dict(), indent=2) + "\n" if as_json else self.dumps())
