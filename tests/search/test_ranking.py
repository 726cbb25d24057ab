import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver import Library, Router
from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import EncoderError
from prefect_skillweaver.router.search.parts import PART_LIMIT, TEXT_LIMIT, parts_of
from prefect_skillweaver.skills.model import Skill

KOREAN = {
    "s/a": "주문 조회",
    "s/b": "배송 취소",
    "s/c": "고객 정보를 수정합니다",
    "s/d": "재고 수량을 확인해줘",
    "s/e": "Get orders.",
}
WEATHER = {
    f"weather/{kind}_forecast": f"Get the {kind} forecast for a city."
    for kind in ["hourly", "daily", "weekly", "rain", "wind", "snow", "storm", "heat", "frost", "fog", "pollen", "tide"]
}


def router_of(descriptions, **search):
    skills = [Skill(key, *key.split("/")[::-1], "catalog", text) for key, text in descriptions.items()]
    return Router(Library(*skills, config=Config(search=search)))


def found(router, text, limit=10):
    return [hit.skill.id for hit in router.search(text, limit=limit)]


@pytest.mark.parametrize(
    ("text", "whole", "implied"),
    [
        ("Save it to /tmp/q3/cats.md.", "Save it to md file.", ("write file contents",)),
        ('sum up "sales.csv"', 'sum up "csv file"', ("read file contents",)),
        ("see https://a.example/x?y=1, ana@example.com", "see url, email address", ("fetch url",)),
        ("사진 크기를 줄여줘", "사진 크기를 줄여", ()),
        ("list ~/music/", "list music directory", ()),
        ("git/git_log on node.js 3.5 and/or 1/2", "git/git_log on node.js 3.5 and/or 1/2", ()),
        ("decode " + "QUJD" * 50_000, "decode", ()),
    ],
    ids=range(7),
)
def test_a_literal_counts_by_its_kind(text, whole, implied):
    parts = parts_of(text)
    assert (parts.whole, parts.implied) == (whole, implied)


@given(
    st.lists(
        st.sampled_from(["and", "a b c.", "/x.md", "\n", "주문,", "\ud800", "@", "x" * 200]), min_size=1, max_size=80
    )
)
def test_any_text_gives_a_bounded_number_of_parts(words):
    parts = parts_of(" ".join(words))
    assert 0 < len(parts.whole) <= TEXT_LIMIT
    assert len(parts.stated) <= PART_LIMIT


def test_a_small_sub_task_is_not_crowded_out_by_a_large_one():
    router = router_of(WEATHER | {"chat/notify": "Send a message to a person."})
    request = "Get the weather forecast for the city of Oslo with rain, wind and snow, then send Ana a message"
    assert "chat/notify" in found(router, request, limit=5)


def test_a_named_file_brings_the_skill_that_writes_or_reads_it():
    files = {"disk/write_file": "Write contents to a file.", "disk/read_file": "Read the contents of a file."}
    router = router_of(WEATHER | files)
    assert "disk/write_file" in found(router, "Put the city's weather forecast into ~/oslo.md", limit=6)
    assert "disk/read_file" in found(router, "Get the weather forecast for each city in ~/list.txt", limit=6)


def test_a_vague_skill_is_told_apart_by_its_siblings():
    vague = {"one/latest": "Get the latest.", "two/latest": "Get the latest."}
    stocks = {"one/quote": "Get the latest share price.", "one/dividends": "Get the dividends of a share."}
    sport = {"two/score": "Get the latest football score.", "two/squad": "Get the players of a football team."}
    ranked = found(router_of(vague | stocks | sport), "latest on the soccer match")
    assert ranked.index("two/latest") < ranked.index("one/latest")


@pytest.mark.parametrize(
    ("text", "best"), [("주문을 조회해줘", "s/a"), ("배송을 취소해줘", "s/b"), ("고객 수정", "s/c")]
)
def test_korean_finds_korean_in_search_and_in_planning(text, best):
    router = router_of(KOREAN | WEATHER)
    assert found(router, text)[0] == best
    assert router.plan(text).subtasks[0].candidates[0] == best


def test_text_that_the_encoder_cannot_read_is_never_ready_by_accident():
    assert router_of(KOREAN | WEATHER).plan("환불 영수증 보내기").status != "ready"


def test_the_body_of_a_skill_counts_only_when_asked():
    bodies = {"a": "Bake the bread.", "b": "Cordon the Kubernetes node and evict its pods."}
    skills = [
        Skill(f"s/{name}", "runbook", "s", "instructions", "A runbook.", body=body) for name, body in bodies.items()
    ]
    best = [
        found(Router(Library(*skills, config=Config(search={"body": body}))), "evict pods")[0] for body in (False, True)
    ]
    assert best == ["s/a", "s/b"]


def test_planning_needs_no_model_that_is_set_for_search():
    router = router_of(WEATHER, model="./absent", reranker="./absent")
    assert router.plan("get the snow forecast").subtasks[0].candidates[0] == "weather/snow_forecast"
    with pytest.raises(EncoderError, match=r"under \[search\]"):
        router.search("snow")
