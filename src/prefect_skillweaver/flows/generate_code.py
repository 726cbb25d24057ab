"""The text of a generated flow file. It is laid out so that a formatter leaves it alone at any width from 88."""

import hashlib
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from prefect_skillweaver.flows.signature import Parameter, parameters_of
from prefect_skillweaver.plan import document
from prefect_skillweaver.plan.model import Plan

WIDTH = 88
GLOBALS = frozenset(
    {"Any", "Literal", "Path", "PLAN", "PLAN_YAML", "PROJECT", "Project", "SavedPlan", "flow", "run_name"}
)

REQUEST_PARAMETERS = (
    Parameter("request", "request", str, True, None, "What to do, in plain words."),
    Parameter("values", "values", dict[str, Any] | None, False, None, "Values that the request leaves out, by name."),
)
_REQUEST_SUMMARY = "Routes a request and runs it. Writes wait for approval."

_SEAL = "# Written by `skillweaver generate`, which will not overwrite your edits. ({})\n"
_SEALED = re.compile(re.escape(_SEAL).replace(r"\{\}", r"(\w+)") + "(.*)", re.DOTALL)


@dataclass(frozen=True)
class FlowFile:
    """What a flow file says. With no plan, its flow routes a request at run time."""

    name: str
    function: str
    plan: Plan | None
    config: str | None
    sources: tuple[str, ...]

    @property
    def parameters(self) -> list[Parameter]:
        return parameters_of(self.plan, GLOBALS) if self.plan else list(REQUEST_PARAMETERS)

    def text(self) -> str:
        function = "\n".join(self._function())
        types = (line.partition(" = ")[0] for each in self.parameters for line in _declaration(each)[:1])
        typing = "Any, Literal" if any("Literal[" in declared for declared in types) else "Any"
        parts = [
            f'"""A Prefect flow that {"follows a saved plan" if self.plan else "routes a request at run time"}."""',
            f"from pathlib import Path\nfrom typing import {typing}",
            "from prefect import flow\nfrom prefect_skillweaver.flows.deployed_v1 import "
            + ("Project, SavedPlan, run_name" if self.plan else "Project, run_name"),
            *([f"PLAN_YAML = {_block(self.plan)}\nPLAN = SavedPlan(PLAN_YAML)"] if self.plan else []),
            "\n".join(self._project()),
            f"\n{function}\n",
        ]
        body = "\n\n".join(parts)
        return _SEAL.format(_checksum(body)) + body

    def is_named_in(self, text: str) -> bool:
        """Whether a generated file holds a flow of this name."""
        return f"\n    name={_literal(self.name)},\n" in text

    def _project(self) -> list[str]:
        arguments = ["Path(__file__).absolute().parents[1],"]
        if self.config:
            arguments.append(f"config={_literal(self.config)},")
        if self.sources:
            arguments += ["sources=[", *_indented(f"{_literal(source)}," for source in self.sources), "],"]
        return ["PROJECT = Project(", *_indented(arguments), ")"]

    def _function(self) -> Iterator[str]:
        description = "PLAN.description" if self.plan else _literal(_REQUEST_SUMMARY)
        options = [f"name={_literal(self.name)},", f"description={description},", "flow_run_name=run_name,"]
        yield from ["@flow(", *_indented(options), ")"]
        if declared := [line for parameter in self.parameters for line in _declaration(parameter)]:
            yield from [f"def {self.function}(", *_indented(declared), ") -> dict[str, Any]:"]
        else:
            yield f"def {self.function}() -> dict[str, Any]:"
        yield from _indented([*_docstring(self.parameters), *self._body()])

    def _body(self) -> list[str]:
        if self.plan is None:
            return ["return PROJECT.route(request, values)"]
        if not (values := [f"{_literal(parameter.key)}: {parameter.name}," for parameter in self.parameters]):
            return ["return PROJECT.run(PLAN, {})"]
        return ["parameters = {", *_indented(values), "}", "return PROJECT.run(PLAN, parameters)"]


def is_unedited(text: str) -> bool:
    """Whether a file is just as it was generated."""
    sealed = _SEALED.fullmatch(text)
    return sealed is not None and sealed[1] == _checksum(sealed[2])


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:10]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _declaration(parameter: Parameter) -> list[str]:
    name, annotation, default = parameter.name, _type(parameter.annotation), ""
    if not parameter.required:
        default = f" = {_literal(parameter.default)}"
        # Linters object to a list or a dict as a default.
        if isinstance(parameter.default, list | dict) or len(default) > 40:
            default = f" = PLAN.defaults[{_literal(parameter.key)}]"
    if len(line := f"{name}: {annotation}{default},") <= WIDTH - 4:
        return [line]
    if get_origin(parameter.annotation) is Literal and len(choices := get_args(parameter.annotation)) > 1:
        return [f"{name}: Literal[", *_indented(f"{_literal(choice)}," for choice in choices), f"]{default},"]
    # The plan's own schema still checks the value.
    return [f"{name}: {'list[Any]' if get_origin(parameter.annotation) is list else 'Any'}{default},"]


def _docstring(parameters: list[Parameter]) -> list[str]:
    """Prefect shows these descriptions in the form of a run."""
    summary = "Return each step's result, by the step's id."
    lines = []
    for parameter in (parameter for parameter in parameters if parameter.description):
        entry = f"{parameter.name}: {parameter.description}"
        wrapped = textwrap.wrap(entry, WIDTH - 16, subsequent_indent="    ", break_on_hyphens=False)
        lines += ["".join(_escaped(line, quotes='"""')) for line in wrapped]
    return [f'"""{summary}', "", "Args:", *_indented(lines), '"""'] if lines else [f'"""{summary}"""']


def _type(annotation: Any) -> str:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return f"Literal[{', '.join(map(_literal, members))}]"
    if origin in (Union, UnionType):
        return " | ".join(map(_type, members))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type, members))}]"
    return "None" if annotation in (None, NoneType) else str(annotation.__name__)


def _literal(value: Any) -> str:
    if not isinstance(value, str):
        return repr(value).replace("e+", "e")
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + "".join(_escaped(value, quotes=quote)) + quote


def _block(plan: Plan) -> str:
    """YAML in a triple-quoted string. A line that YAML cannot fold is continued by a backslash."""
    lines = ['"""\\']
    # The dumper folds at the first space past its width.
    for line in document.dumps(plan.to_dict(), width=WIDTH - 14).removesuffix("\n").split("\n"):
        lines.append("")
        room = WIDTH - 1
        for piece in _escaped(line, quotes='"""'):
            # Linters count a wide letter as two columns.
            width = len(piece) + (unicodedata.east_asian_width(piece[0]) in "WF")
            if width > room:
                lines[-1:], room = [f"{lines[-1]}\\", ""], WIDTH - 1
            lines[-1], room = lines[-1] + piece, room - width
    return "\n".join([*lines, '"""'])


def _escaped(text: str, *, quotes: str) -> Iterator[str]:
    """Each character as it stands in a Python string. Letters of any script stay readable."""
    for index, character in enumerate(text):
        if character == "\\" or text.startswith(quotes, index):
            yield f"\\{character}"
        elif " " <= character <= "~" or unicodedata.category(character)[0] in "LMN":
            yield character
        else:
            yield ascii(character)[1:-1]
