import asyncio
import contextvars
import dataclasses
import enum
import pickle
import subprocess
import sys
import typing
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import TypedDict

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from prefect_skillweaver import Library, skill
from prefect_skillweaver.errors import ConfigError, LibraryError, NotSentError, SkillFailedError
from prefect_skillweaver.skills.hints import fit


class Order(BaseModel):
    id: str
    due: date


class Row(TypedDict):
    total: float


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Sheet:
    table: pd.DataFrame


def test_only_public_functions_defined_in_the_file_are_skills(write):
    path = write(
        "tools.py",
        """
        import functools
        from textwrap import dedent
        class Thing: ...
        def _private(): ...
        def plain(): ...
        alias = plain
        async def awaited(): ...
        @functools.cache
        def cached(): ...
        """,
    )
    library = Library(path)
    assert list(library.skills) == ["tools/plain", "tools/awaited", "tools/cached"]
    assert not any(found.policy.read_only for found in library.skills.values())


@pytest.mark.parametrize(
    "doc",
    [
        "Find orders.\n\nArgs:\n    email: Whose orders.",
        "Find orders.\n\nParameters\n----------\nemail : str\n    Whose orders.",
        "Find orders.\n\n:param email: Whose orders.",
    ],
)
def test_schemas_come_from_hints_and_docstrings(doc):
    def find(email: str, limit: int = 5, unknown: "Missing" = None) -> Order: ...  # noqa: F821

    find.__doc__ = doc
    found = Library(find).get("find")
    assert found.description == "Find orders."
    assert found.required == ("email",)
    assert found.parameters == {
        "email": {"type": "string", "description": "Whose orders."},
        "limit": {"type": "integer", "default": 5},
        "unknown": {"default": None},
    }
    assert found.output_schema["properties"]["due"] == {"type": "string", "format": "date"}


def test_prefect_tasks_are_skills_with_the_decorator_on_either_side(write, call):
    path = write(
        "tasks.py",
        """
        import textwrap
        from prefect import flow, task
        from prefect_skillweaver import skill
        @task(name="Load it", retries=2, tags=["db"])
        def bare(n: int) -> int:
            '''Double a number.

            Args:
                n: The number.
            '''
            return 2 * n
        @skill(read_only=True, max_age=1, validator=max)
        @task(description="On top.")
        def above(): ...
        @task
        @skill(read_only=True, max_age=2, predict=min)
        async def below(): ...
        wrapped = task(textwrap.dedent)
        @flow
        def pipeline(): ...
        """,
    )
    library = Library(path)
    bare, above, below, wrapped = library.skills.values()
    assert (bare.id, bare.description, bare.task.retries, bare.tags) == ("tasks/bare", "Double a number.", 2, ("db",))
    assert (above.policy.max_age, above.validator, above.description) == (1, max, "On top.")
    assert (below.policy.max_age, below.predict) == (2, min)
    assert wrapped.id == "tasks/wrapped"
    assert call(library, "bare", n="21") == 42


def test_a_misspelt_key_of_the_decorator_is_refused():
    with pytest.raises(ConfigError, match="readonly: unknown key"):
        skill(readonly=True)


def test_a_bound_method_can_be_declared(call):
    class Shop:
        async def count(self, start: int) -> int:
            return start + 1

    library = Library(skill(read_only=True)(Shop().count))
    assert library.get("count").policy.read_only
    assert call(library, "count", start=1) == 2


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[Order], [{"id": "7", "due": "2026-01-02"}], [Order(id="7", due=date(2026, 1, 2))]),
        (list[Row] | None, [{"total": "1.5"}], [{"total": 1.5}]),
        (Colour, "red", Colour.RED),
        (Path, "a.csv", Path("a.csv")),
        (str, Path("a.csv"), "a.csv"),
        (str, 7, "7"),
        (dict, Order(id="7", due=date(2026, 1, 2)), {"id": "7", "due": "2026-01-02"}),
    ],
)
def test_data_becomes_the_declared_type(hint, value, expected):
    assert fit(value, hint) == expected


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (pd.DataFrame, pd.DataFrame({"a": [1]})),
        (list[pd.DataFrame], [pd.DataFrame({"a": [1]})]),
        (Sheet, Sheet(pd.DataFrame())),
        (Row, {"total": 1.0, "note": "kept"}),
        (Iterable[int], [1, 2]),
    ],
)
def test_an_object_of_the_right_type_passes_untouched(hint, value):
    assert fit(value, hint) is value


@given(st.lists(st.dictionaries(st.text(), st.integers() | st.text() | st.none())))
def test_fitting_data_is_never_copied_or_changed(rows):
    assert fit(rows, list[dict[str, int | str | None]]) is rows


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a value for names"),
        ({"names": [], "colour": 1}, "takes no colour"),
        ({"names": "ana"}, "valid list"),
        ({"names": pd.DataFrame({"a": [1]})}, "cannot take this DataFrame"),
    ],
)
def test_arguments_that_cannot_fit_are_never_sent(call, arguments, cause):
    def greet(names: list[str]):
        pytest.fail("called")

    with pytest.raises(NotSentError, match=cause):
        call(Library(greet), "greet", **arguments)


def test_every_shape_of_function_is_called(call):
    def positional(a: int, b: int = 2, /, *, c: int = None, **rest):  # noqa: RUF013
        return a, b, c, rest

    def counting(n: int) -> Iterator[int]:
        yield from range(n)

    async def streaming():
        yield 1

    library = Library(positional, counting, streaming)
    assert call(library, "positional", a="1", c=None, d=4) == (1, 2, None, {"d": 4})
    assert (call(library, "counting", n=2), library.get("counting").output_type) == ([0, 1], list[int])
    assert call(library, "streaming") == [1]


def test_a_sync_skill_sees_the_callers_context():
    variable = contextvars.ContextVar("variable")

    def read():
        return variable.get()

    async def main():
        variable.set("mine")
        return await library.call(library.get("read"), {})

    library = Library(read)
    assert asyncio.run(main()) == "mine"


@pytest.mark.parametrize("error", [ValueError("no rows"), SystemExit(3), StopIteration(), NotSentError("inner")])
def test_whatever_a_skill_raises_is_its_failure(call, error):
    def broken():
        raise error

    with pytest.raises(SkillFailedError, match=rf"{type(error).__name__}.*test_python.py, line \d+") as raised:
        call(Library(broken), "broken")
    assert raised.value.__cause__ is error


@pytest.mark.parametrize(
    ("line", "cause"),
    [("import no_such_package", "Install"), ("def broken(:", "SyntaxError"), ("raise SystemExit", "__main__")],
)
def test_a_failed_import_gives_its_cause_and_line(write, line, cause):
    library = Library(write("bad.py", f"x = 1\n{line}\n"), write("good.py", "def fine(): ..."))
    assert list(library.skills) == ["good/fine"]
    [problem] = library.problems
    assert "bad.py, line 2" in problem.message
    with pytest.raises(LibraryError, match=cause):
        library.get("bad/anything")


def test_two_projects_with_the_same_file_names_stay_apart(write, call):
    code = """
        import dataclasses
        from project_settings import NAME
        @dataclasses.dataclass
        class Answer:
            name: str
        def who():
            return Answer(NAME)
        """
    for name in "ab":
        write(f"{name}/project_settings.py", f"NAME = {name!r}")
    libraries = [Library(write(f"{name}/tools.py", code)) for name in "ab"]
    answers = [call(library, "tools/who") for library in libraries]
    functions = [library.get("who").function for library in libraries]
    assert [answer.name for answer in answers] == ["a", "b"]
    assert pickle.loads(pickle.dumps([answers, functions])) == [answers, functions]


def test_a_result_unpickles_in_another_process_and_folder(write, call):
    code = "class Receipt: ...\ndef pay():\n    return Receipt()"
    pickled = pickle.dumps(call(Library(write("first/payments.py", code)), "pay"))
    script = f"""
import pickle, sys
from prefect_skillweaver import Library
pay = Library({str(write("second/payments.py", code))!r}).get("pay").function
assert type(pickle.loads({pickled!r})) is type(pay())
assert not {{"prefect", "mcp", "numpy"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_file_named_like_a_standard_module_hides_nothing(write, call):
    assert call(Library(write("wave.py", "def hello(): return 1")), "wave/hello") == 1
    import wave

    assert hasattr(wave, "open")


def test_an_edit_is_seen_by_the_next_library(write, call):
    results = [call(Library(write("edited.py", f"def number(): return {n}")), "number") for n in (1, 2)]
    assert results == [1, 2]


def test_modules_of_a_package_load_by_name_or_path(write, call):
    write("corner_shop/__init__.py", "from .tasks import price")
    write("corner_shop/rates.py", "RATE = 3")
    file = write("corner_shop/tasks.py", "from .rates import RATE\ndef price(): return RATE")
    library = Library.from_config(write("skillweaver.toml", 'sources = ["corner_shop.tasks"]'))
    assert call(library, "corner_shop.tasks/price") == 3
    assert Library(file).get("tasks/price").function is library.get("price").function
    assert list(Library(file.parent).skills) == ["corner_shop/price"]


def test_a_field_as_a_default_describes_and_checks_its_parameter(call):
    from pydantic import Field

    empty = Field(default_factory=list)

    def find(text: str = Field(description="Words"), limit: int = Field(10, ge=1), tags: list = empty):
        return text, limit, tags

    library = Library(find)
    skill = library.get("find")
    assert (skill.required, skill.parameters["text"]["description"]) == (("text",), "Words")
    assert skill.parameters["limit"] == {"type": "integer", "minimum": 1, "default": 10}
    assert call(library, "find", text="a") == ("a", 10, [])
    with pytest.raises(NotSentError, match="greater than or equal to 1"):
        call(library, "find", text="a", limit=0)


def test_a_list_that_plainly_fits_passes_untouched_and_a_near_miss_is_converted():
    records = [{"id": 1}]
    assert fit(records, list[dict[str, object]]) is fit(records, list[dict]) is records
    assert [type(item) for item in fit([1, True, "2"], list[float])] == [float] * 3
    assert fit([{1: 2}], list[dict[str, typing.Any]]) == [{"1": 2}]
