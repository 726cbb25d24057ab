import asyncio
import json

import pytest

from prefect_skillweaver import Library, skill
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import LibraryError, NotSentError, UnknownSkillError


def test_a_catalogue_is_planned_with_but_not_run(write, call):
    library = Library(write("c.jsonl", '{"name": "git/log", "category": "git"}\r\n\n{"name": "plain"}\n'))
    assert list(library.skills) == ["git/log", "plain"]
    assert library.get("log").category == "git"
    with pytest.raises(NotSentError, match="cannot run"):
        call(library, "plain")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "Line 1"),
        ('{"description": "x"}', "name: Field required"),
        ('{"name": "good"}', "listed twice"),
        (json.dumps({"name": "a", "input_schema": {"$ref": "#"}}), "circle"),
        (json.dumps({"name": "a", "input_schema": {"properties": {"a": {"$ref": "#/nowhere"}}}}), "does not hold"),
        (json.dumps({"name": "a", "input_schema": {"properties": []}}), "malformed `properties`"),
        (json.dumps({"name": "a", "input_schema": {"type": "dict"}}), "unknown type"),
        ('{"name": "a", "input_schema": ' + '{"items": ' * 60 + "{}" + "}" * 61, "nested"),
    ],
)
def test_a_bad_line_costs_only_itself(write, line, cause):
    library = Library(write("c.jsonl", line + '\n{"name": "good"}'))
    assert list(library.skills) == ["good"]
    assert cause in library.problems[0].message


def test_an_unknown_name_gets_a_suggestion(write):
    with pytest.raises(UnknownSkillError, match="Did you mean shop/find_user"):
        Library(write("shop.py", "def find_user(): ...")).get("find_usr")


def test_an_id_that_two_files_claim_goes_to_neither(write):
    first, second = (write(f"{name}/ops.py", "def restart(): ...") for name in ("staging", "prod"))
    assert list(Library(first, first).skills) == ["ops/restart"]
    for name in ("ops/restart", "restart"):
        with pytest.raises(UnknownSkillError, match="Two skills have the id ops/restart"):
            Library(first, second).get(name)


def test_an_empty_library_says_why(write, tmp_path):
    with pytest.raises(LibraryError, match=r"c\.jsonl is empty"):
        Library(write("c.jsonl", "")).require_skills()
    with pytest.raises(LibraryError, match="skillweaver init"):
        Library().require_skills()
    with pytest.raises(LibraryError, match=r"typo\.py does not exist"):
        Library(tmp_path / "typo.py").require_skills()


def test_the_config_overrides_only_the_keys_it_sets_and_later_tables_win():
    @skill(read_only=True, max_age=5, cost=3)
    def fetch(): ...

    tables = {"*": {"max_age": 9, "cost": 4}, "*/fetch": {"max_age": 0}, "*/fecth": {"read_only": False}}
    library = Library(fetch, config=Config(skills=tables, servers={"gti": {}}))
    policy = library.get("fetch").policy
    assert (policy.read_only, policy.max_age, policy.cost) == (True, 0, 4)
    assert [problem.message.split()[0] for problem in library.problems] == ['[skills."*/fecth"]', "[servers.gti]"]


def test_via_stands_in_for_the_call_and_gets_coerced_arguments():
    def double(n: int):
        pytest.fail("called")

    async def elsewhere(arguments):
        return arguments

    library = Library(double)
    assert asyncio.run(library.call(library.get("double"), {"n": "2"}, via=elsewhere)) == {"n": 2}


def test_on_send_comes_last_before_the_call_and_can_stop_it():
    log = []

    def save(n: int):
        log.append("saved")

    async def claim():
        log.append("claimed")
        if len(log) > 2:
            raise KeyError

    def send(n):
        asyncio.run(library.call(library.get("save"), {"n": n}, on_send=claim))

    library = Library(save)
    with pytest.raises(NotSentError):
        send("no number")
    send(1)
    with pytest.raises(KeyError):
        send(2)
    assert log == ["claimed", "saved", "claimed"]


def test_its_sources_and_config_make_the_same_library_from_any_folder(write, tmp_path, monkeypatch):
    write("by_path.py", "def one(): ...")
    write("by_name.py", "def two(): ...")
    monkeypatch.chdir(tmp_path)
    library = Library("by_path.py", "by_name")
    monkeypatch.chdir(tmp_path.parent)
    assert list(Library(*library.sources, config=library.config).skills) == ["by_path/one", "by_name/two"]
