"""Python functions and Prefect tasks as skills."""

import collections.abc
import inspect
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import GenericAlias, ModuleType
from typing import Annotated, Any

from pydantic.fields import FieldInfo

from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.decorator import Declaration, declaration_of
from prefect_skillweaver.skills.hints import resolve, schemas_of
from prefect_skillweaver.skills.model import Problem, Schema, Skill
from prefect_skillweaver.skills.modules import submodules
from prefect_skillweaver.skills.source import Source
from prefect_skillweaver.values import NoJsonFormError, to_json

_STREAMS = (
    collections.abc.Iterator,
    collections.abc.Iterable,
    collections.abc.Generator,
    collections.abc.AsyncIterator,
    collections.abc.AsyncIterable,
    collections.abc.AsyncGenerator,
)


class PythonModule(Source):
    """The public functions and tasks that a module defines, or a package and the modules below it."""

    def __init__(self, label: str, prefix: str, importer: Callable[[], ModuleType]) -> None:
        super().__init__(label, prefix)
        self._name = prefix
        self._importer = importer

    def load(self) -> Iterator[Skill | Problem]:
        top = self._importer()
        seen: set[int] = set()  # A second name for a function is no second skill.
        # A package that has `__all__` has said what it offers.
        for module in [top, *(() if hasattr(top, "__all__") else submodules(top))]:
            if isinstance(module, LibraryError):
                yield Problem(self.label, str(module))
                continue
            source = self._name + module.__name__.removeprefix(top.__name__)
            exported = getattr(module, "__all__", None)
            for name, member in list(vars(module).items()):
                public = not name.startswith("_") if exported is None else name in exported
                if public and id(member) not in seen and _is_skill_of(member, module):
                    seen.add(id(member))
                    yield _skill_or_problem(member, source, name, self.label)
        if not seen:
            yield Problem(self.label, "It defines no public function or Prefect task. Add one, or remove the source.")

    def may_hold(self, skill_id: str) -> bool:
        return "/" in skill_id and skill_id.startswith((f"{self._name}/", f"{self._name}."))


class PythonFunction(Source):
    """One function or task, handed over as an object."""

    def __init__(self, target: Callable[..., Any]) -> None:
        function = _function_of(target)
        self._target = target
        self._name = getattr(function, "__name__", type(function).__name__)
        self._source = module_label(getattr(function, "__module__", None) or "main")
        super().__init__(f"{self._source}/{self._name}", self._source)

    def load(self) -> Iterator[Skill | Problem]:
        yield _skill_or_problem(self._target, self._source, self._name, self.label)


def module_label(name: str) -> str:
    """A module's part in an id. A top-level one goes by its file, so ids are the same however it was loaded."""
    file = getattr(sys.modules.get(name), "__file__", None)
    stem = Path(file).stem if file and "." not in name else "__init__"
    return name.strip("_") if stem in ("__init__", "__main__") else stem


def function_skill(target: Callable[..., Any], source: str, name: str) -> Skill:
    """Describe a function or Prefect task from its signature, docstring and `@skill`."""
    import docstring_parser

    function = _function_of(target)
    task: Any = None if function is target else target
    declared = declaration_of(target) or declaration_of(function) or Declaration()
    original = inspect.unwrap(function)
    namespace = getattr(original, "__globals__", {})
    signature = inspect.signature(function)
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    input_types = {
        parameter.name: _hint(parameter, namespace)
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    output_type = Any
    if signature.return_annotation is not signature.empty:
        output_type = resolve(signature.return_annotation, namespace)
    if inspect.isgeneratorfunction(original) or inspect.isasyncgenfunction(original):
        output_type = _collected(output_type)
    # A task's description is its raw docstring unless the owner gave another.
    own_words = task.description if task and task.description != inspect.getdoc(function) else None
    return Skill(
        id=f"{source}/{name}",
        name=name,
        source=source,
        kind="python",
        description=(own_words or doc.description or "").strip(),
        input_schema=_input_schema(signature, input_types, {item.arg_name: item.description for item in doc.params}),
        output_schema=_output_schema(output_type, doc.returns.description if doc.returns else None),
        tags=tuple(sorted(task.tags)) if task else (),
        policy=declared.policy,
        function=function,
        task=task,
        input_types=input_types,
        output_type=output_type,
        validator=declared.validator,
        predict=declared.predict,
    )


def _skill_or_problem(target: Callable[..., Any], source: str, name: str, label: str) -> Skill | Problem:
    try:
        return function_skill(target, source, name)
    except Exception as cause:  # Users' types run their own code to describe themselves.
        return Problem(label, f"{name} is skipped, as its signature cannot be read: {cause}. Simplify its type hints.")


def _is_prefect(member: object, module: str, name: str) -> bool:
    """If Prefect has not been imported, nothing is one of its objects."""
    return isinstance(member, getattr(sys.modules.get(module), name, ()))


def _function_of(target: Any) -> Any:
    return target.fn if _is_prefect(target, "prefect.tasks", "Task") else target


def _is_skill_of(member: Any, module: ModuleType) -> bool:
    if not callable(member) or inspect.isclass(member) or _is_prefect(member, "prefect.flows", "Flow"):
        return False
    function = _function_of(member)
    # Read from the instance's own attributes: a client or proxy object may answer to any name.
    if not inspect.isfunction(function) and inspect.getattr_static(function, "__wrapped__", None) is None:
        return False
    home = function.__module__ or ""
    if f"{home}.".startswith(f"{module.__name__}."):
        return True
    # `fetch = task(imported_function)` makes a skill here; `from elsewhere import fetch` does not.
    marked = function is not member or declaration_of(member) is not None
    return marked and home in sys.modules and all(member is not other for other in vars(sys.modules[home]).values())


def _hint(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
    hint = Any if parameter.annotation is parameter.empty else resolve(parameter.annotation, namespace)
    # `limit: int = Field(10, ge=1)` is how tools are written for FastMCP and pydantic's `validate_call`.
    return Annotated[hint, parameter.default] if isinstance(parameter.default, FieldInfo) else hint


def _collected(hint: Any) -> Any:
    """The type of a generator's result, which is gathered into a list."""
    items = typing.get_args(hint) if typing.get_origin(hint) in _STREAMS else ()
    return GenericAlias(list, items[:1]) if items else list


def _input_schema(signature: inspect.Signature, hints: Mapping[str, Any], notes: Mapping[str, str | None]) -> Schema:
    properties, definitions = schemas_of(hints, "validation")
    required = []
    for name, schema in properties.items():
        if note := notes.get(name):
            schema["description"] = " ".join(note.split())
        default = signature.parameters[name].default
        if isinstance(default, FieldInfo):
            if default.default_factory:
                continue
            default = signature.empty if default.is_required() else default.default
        if default is signature.empty:
            required.append(name)
        else:
            with suppress(NoJsonFormError):
                schema["default"] = to_json(default)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": takes_any}
    return schema | definitions


def _output_schema(hint: Any, note: str | None) -> Schema | None:
    schemas, definitions = schemas_of({"result": hint}, "serialization")
    described = {"description": " ".join(note.split())} if note else {}
    return schemas["result"] | definitions | described or None
