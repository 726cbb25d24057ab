import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefect_skillweaver.errors import RoutingError


def read_orders(path: str) -> pd.DataFrame:
    """Read orders from a CSV file."""


def drop_duplicates(orders: pd.DataFrame) -> pd.DataFrame:
    """Remove duplicate rows."""


def create_directory(path: str) -> None:
    """Create a folder."""


def move_file(source: str, destination: str) -> None:
    """Move or rename a file."""


def get_current_time(timezone: str) -> str:
    """Get the current time in a time zone."""


@pytest.fixture(scope="module")
def own(planning):
    return planning(read_orders, drop_duplicates, create_directory, move_file, get_current_time)


LOAD, REPORT, BY_REGION = ("load_csv", {}), ("write_report", {}), ("total_by", {"group_by": "region"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("load the sales data, total it by region and make a chart report", [LOAD, BY_REGION, REPORT]),
        ("Before you make the report, load the sales data and total it by region", [LOAD, BY_REGION, REPORT]),
        ("1. load the sales data 2. total it by region 3. make a report", [LOAD, BY_REGION, REPORT]),
        ("I'd like a report of the sales totals by region", [LOAD, BY_REGION, REPORT]),
        ("load the sales data, total it by region, but don't write a report", [LOAD, BY_REGION]),
        ("total the sales by region", [LOAD, BY_REGION]),
    ],
)
def test_wordings_of_a_request_give_a_valid_chain(starter, text, expected):
    assert starter.calls(text) == expected
    assert len(starter.plan(text).plan.edges) == len(expected) - 1


def test_an_unknown_verb_is_not_run_as_some_other_read(starter):
    assert starter.plan("load the sales data and tidy the rows").status in ("unsure", "no_skill")


@pytest.mark.parametrize("text", ["total the sales by region for laptops", "load the sales data if it is Monday"])
def test_a_constraint_that_is_not_honoured_makes_a_guess(starter, text):
    routing = starter.plan(text)
    assert routing.status == routing.plan.status == "unsure"


def test_an_exclusion_is_never_read_as_a_selection(starter):
    assert starter.calls("load the sales data and exclude the West region")[1][1]["comparison"] == "not"


def test_a_missing_value_is_asked_for(starter):
    routing = starter.plan("load the sales data and total it")
    assert routing.status == "needs_input"
    assert "default" not in routing.plan.parameters["group_by"]


def test_a_dataframe_passes_whole(own):
    routing = own.plan("read the orders from data/orders.csv and drop duplicates")
    assert routing.status == "ready"
    assert routing.plan.steps[1].arguments == {"orders": {"$step": "read_orders"}}


def test_writes_keep_their_stated_order(own):
    text = "create the folder /tmp/old and move /tmp/a.txt to /tmp/old/a.txt"
    assert own.calls(text)[1] == ("move_file", {"source": "/tmp/a.txt", "destination": "/tmp/old/a.txt"})
    assert own.plan(text).plan.steps[1].after == ("create_directory",)


def test_a_list_for_one_value_repeats_the_step(own):
    zones = [values["timezone"] for _, values in own.calls("what time is it in Oslo, Lima and Accra?")]
    assert zones == ["Europe/Oslo", "America/Lima", "Africa/Accra"]


def test_two_bare_paths_keep_their_order(own):
    assert own.calls("mv /tmp/a.txt /srv/b.txt") == [
        ("move_file", {"source": "/tmp/a.txt", "destination": "/srv/b.txt"})
    ]


@pytest.mark.parametrize("text", ["delete /tmp/a.txt", "copy /tmp/a.txt to /srv/a.txt", "remove the folder /tmp/old"])
def test_a_look_alike_action_is_not_ready(own, text):
    assert own.plan(text).status in ("no_skill", "unsure")


def test_candidates_and_pins_decide_the_skill(starter):
    assert starter.plan("load the sales data", candidates=[]).status == "no_skill"
    assert starter.plan("load it", candidates=["draw_chart"]).subtasks[0].candidates == ("tools/draw_chart",)
    assert starter.calls("total the sales by region", pins={0: "average_by"})[-1][0] == "average_by"


@pytest.mark.parametrize("text", ["", " \n", "?!", "x" * 20_001], ids=["empty", "blank", "marks", "long"])
def test_an_empty_or_endless_request_is_refused(starter, text):
    with pytest.raises(RoutingError):
        starter.plan(text)


PARTS = "load total chart report it by of to in and then before after don't , . ; \n ' \" 1. 5 a.csv /x {0} é 数 \u200b"


@settings(max_examples=120)
@given(words=st.lists(st.sampled_from(PARTS.split(" ")), max_size=9))
def test_any_request_gets_an_answer_whose_values_were_said(starter, words):
    text = " ".join([*words, "sales"])
    routing = starter.plan(text)
    for schema in routing.plan.parameters.values() if routing.plan else ():
        assert "enum" in schema or str(schema.get("default", "")) in text
