"""Reading a file of cases: a YAML list, or a JSON object a line."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from prefect_skillweaver.errors import InputError, UnknownSkillError
from prefect_skillweaver.evaluation.calls import linked
from prefect_skillweaver.evaluation.cases import Case, Label
from prefect_skillweaver.files import MEGABYTE, faults, read_text
from prefect_skillweaver.plan import document
from prefect_skillweaver.plan.arguments import conform
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill

SIZE_LIMIT = 256 * MEGABYTE
_HASH = re.compile(r"[ \t]+#\S")
_FORM = "Write each case as {query: ..., steps: [skill, ...]}, with steps: [] if no skill serves it."


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) or value is None else [value]


_Names = Annotated[list[str], BeforeValidator(_listed)]


class _Step(BaseModel):
    # A misspelt `arguments` would otherwise turn the judging of arguments off.
    model_config = ConfigDict(extra="forbid")

    id: str | None = None
    skill: _Names = []
    arguments: dict[str, Any] | None = None
    acceptable: dict[str, Annotated[list[Any], BeforeValidator(_listed)]] = {}
    any_of: _Names = []
    category: str | None = None
    description: str | None = None


def _as_step(value: Any) -> Any:
    return {"skill": value} if isinstance(value, str | list) else value


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    query: str
    steps: Annotated[list[Annotated[_Step, BeforeValidator(_as_step)]], BeforeValidator(_listed)]
    candidates: _Names | None = None
    subset: str | None = None


def read_cases(path: Path, library: Library) -> list[Case]:
    """Every case, with its skills' names looked up. The first fault raises InputError, with its line."""
    text = read_text(path, limit=SIZE_LIMIT)
    is_yaml = path.suffix.lower() != ".jsonl" and not text.lstrip().startswith("{")
    cases: dict[str, Case] = {}
    categories = {None, *(skill.category for skill in library.skills.values())}
    for place, data in _yaml_items(path, text) if is_yaml else json_lines(path, text):
        with placed(path, place):
            if not isinstance(data, dict) or None in (data.get("query"), data.get("steps")):
                raise ValueError(f"a case needs both `query` and `steps`. {_FORM}")
            case = _case(_Row.model_validate(data), place, library, is_yaml=is_yaml)
            if unknown := [step.category for step in case.steps if step.category not in categories]:
                raise ValueError(f"no skill has the category {unknown[0]!r}. Correct it, or name a `skill`.")
            if cases.setdefault(case.id, case) is not case:
                raise ValueError(f"the id {case.id!r} is used twice. Give each case its own, or none.")
    if not cases:
        raise InputError(f"{path} holds no cases. {_FORM}")
    return list(cases.values())


@contextmanager
def placed(path: Path, place: str) -> Iterator[None]:
    """Turn what is wrong with one entry of a file into an error that says where it is."""
    try:
        yield
    except ValidationError as cause:
        raise InputError(f"{path}, {place}: {faults(cause)}. Correct it there.") from cause
    except (ValueError, UnknownSkillError) as cause:
        raise InputError(f"{path}, {place}: {cause}") from cause


def json_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            data = json.loads(line)
            document.check_shape(data)
        except (ValueError, RecursionError) as cause:
            too_large = "it is nested too deeply, or a number in it is too long"
            fault = f"it is not JSON: {cause.msg}" if isinstance(cause, json.JSONDecodeError) else too_large
            raise InputError(f"{path}, line {number}: {fault}. Write one whole JSON object on each line.") from cause
        yield f"line {number}", data


def _yaml_items(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    try:
        items = document.loads(text)
    except ValueError as cause:
        advice = "Indent with plain spaces, and put text in quotes if it holds ': ' or starts with a sign."
        raise InputError(f"{path} is not valid YAML: {cause}. {advice}") from cause
    if not isinstance(items, list | None):
        raise InputError(f"{path} is not a list of cases. Start each with `- query: ...`.")
    if text.lstrip().startswith("["):  # A JSON array, which may all be on one line.
        return ((f"case {number}", item) for number, item in enumerate(items or (), 1))
    nodes = [node for root in yaml.compose_all(text, Loader=yaml.CBaseLoader) for node in root.value]
    _refuse_cut_queries(path, text, nodes)
    return ((f"line {node.start_mark.line + 1}", item) for node, item in zip(nodes, items or (), strict=False))


def _refuse_cut_queries(path: Path, text: str, nodes: list[yaml.Node]) -> None:
    """To YAML, the `#12` of an unquoted `close issue #12` is a comment, and the request would lose its end."""
    for key, value in (pair for node in nodes if isinstance(node, yaml.MappingNode) for pair in node.value):
        is_bare = key.value == "query" and isinstance(value, yaml.ScalarNode) and not value.style
        if is_bare and _HASH.match(text, value.end_mark.index):
            place = f"line {value.end_mark.line + 1}"
            raise InputError(f"{path}, {place}: YAML reads what follows # as a comment. Put the query in quotes.")


def _case(row: _Row, place: str, library: Library, *, is_yaml: bool) -> Case:
    if not row.query.strip():
        raise ValueError("the query is empty. Write the request there.")
    labels = []
    earlier: dict[Any, str] = {}
    for position, step in enumerate(row.steps):
        if not (step.skill or step.category):
            raise ValueError("a step has no `skill`. Name one, or a `category`.")
        skills = [library.get(name) for name in step.skill]
        if is_yaml and skills:
            step = _fitted(step, skills[0])
        labels.append(_label(step, skills, earlier, library))
        if skills:
            earlier[position] = earlier[step.id] = skills[0].id
    candidates = None if row.candidates is None else tuple(library.get(name).id for name in row.candidates)
    case = Case(row.id or place, row.query, tuple(labels), candidates, row.subset)
    if not (case.has_skills or case.has_categories):
        raise ValueError("some steps have only a `skill`, and some only a `category`. Give them all the same kind.")
    return case


def _fitted(step: _Step, skill: Skill) -> _Step:
    """YAML leaves it open whether 1042 is text, so the skill's schema decides, as it does in a plan file."""
    if skill.parameters and (unknown := {*(step.arguments or ()), *step.acceptable} - skill.parameters.keys()):
        raise ValueError(f"{skill.id} has no parameter {min(unknown)}. It takes {', '.join(skill.parameters)}.")
    shape = Shape.of(skill.input_schema)
    acceptable = {
        name: [conform({name: option}, shape)[name] for option in options] for name, options in step.acceptable.items()
    }
    return step.model_copy(update={"arguments": conform(step.arguments, shape), "acceptable": acceptable})


def _label(step: _Step, skills: list[Skill], earlier: Mapping[Any, str], library: Library) -> Label:
    try:
        arguments, acceptable = linked([step.arguments, step.acceptable], earlier, {})
    except KeyError as cause:
        raise ValueError(
            f"a reference points at {cause}, which is no earlier step. "
            "Give $step an earlier step's `id`, or its position counted from 0, and write other values in place."
        ) from None
    return Label(
        skills=tuple(skill.id for skill in skills),
        arguments={} if arguments is None and acceptable else arguments,
        acceptable=acceptable,
        any_of=tuple(library.get(name).id for name in step.any_of),
        category=step.category,
    )
