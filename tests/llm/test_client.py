import asyncio
import itertools
import logging
import socket
import threading
import time
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.errors import ConfigError, LLMError
from prefect_skillweaver.llm.client import Model, wait
from prefect_skillweaver.llm.grammar import record, simplified
from prefect_skillweaver.llm.prompts import as_data, user
from prefect_skillweaver.llm.scripted import Reply
from prefect_skillweaver.llm.usage import Usage, metering
from prefect_skillweaver.plan.arguments import misfit
from prefect_skillweaver.plan.schemas import Shape

COLOUR = record({"colour": {"enum": ["red", "green"]}})
RED = {"colour": "red"}
KEY = "sk-test-4f9a81c2"


def ask(settings, text="Name a colour."):
    return wait(Model(settings).ask([user(text)], COLOUR, purpose="colour"))


def test_an_answer_is_parsed_and_its_tokens_are_counted(serve):
    server = serve({"colour": RED})
    with metering() as outer, metering() as inner:
        assert ask(server.config(), "x" * 40) == RED
    assert outer.by_purpose == inner.by_purpose == {"colour": Usage(1, 10, 4)}
    assert server.requests[0].body.items() >= {"temperature": 0.1, "top_p": 0.9, "model": "scripted"}.items()


def test_a_servers_only_model_need_not_be_named(serve):
    server = serve({"colour": RED})
    ask(server.config(model=None))
    assert server.requests[0].body["model"] == "scripted"


def test_a_gateway_that_does_not_stream_works_too(serve):
    assert ask(serve({"colour": Reply(RED, streamed=False)}).config()) == RED


FAULTS = {
    "answered 429: slow down": Reply("slow down", status=429),
    "answered 500: out of memory": Reply("out of memory", status=500),
    "broke its answer off": Reply('{"colour": "r', finish_reason=None),
    "cut off before its end. Raise max_output": Reply('{"colour": "r', finish_reason="length"),
    "not valid JSON": Reply("Sure! {colour: red}"),
    "'mauve' is not one of": Reply({"colour": "mauve"}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_passing_fault_is_retried(serve, in_turn, cause):
    server = serve(in_turn(FAULTS[cause], FAULTS[cause], RED))
    assert ask(server.config()) == RED


@pytest.mark.parametrize("cause", FAULTS)
def test_a_lasting_fault_fails_with_its_cause_after_a_bounded_number_of_tries(serve, cause):
    server = serve({"colour": FAULTS[cause]})
    with pytest.raises(LLMError, match=f"in 3 tries.*{cause}"), metering() as meter:
        ask(server.config())
    assert len(server.requests) == meter.total.requests == 3


def test_a_server_that_is_down_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(LLMError, match=f"at {address} cannot be reached.*Start it"):
            ask(LLMConfig(base_url=f"http://{address}/v1", model="any"))


def test_a_slow_server_is_given_up_on(serve):
    over = threading.Event()
    server = serve(lambda request: over.wait(60))
    with pytest.raises(LLMError, match=r"in 2 tries.*no answer within 0\.2 s"):
        ask(server.config(timeout=0.2, retries=1))
    over.set()


def test_endless_white_space_is_cut_short(serve):
    server = serve(lambda request: Reply(itertools.chain(['{"colour":'], itertools.repeat("\n  "))))
    with pytest.raises(LLMError, match="cut off"):
        ask(server.config(retries=0))


def test_retry_after_is_honoured_unless_it_is_too_long_to_wait(serve, in_turn):
    began = time.monotonic()
    assert ask(serve(in_turn(Reply(status=429, headers={"retry-after": "1"}), RED)).config()) == RED
    assert time.monotonic() - began >= 1
    server = serve({"colour": Reply("quota used up", status=429, headers={"retry-after": "3600"})})
    with pytest.raises(LLMError, match="quota used up"):
        ask(server.config())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (400, "This model's maximum context length is 2048 tokens", "too long for the model.*max_input"),
        (400, "request (9000 tokens) exceeds the available context size", "too long for the model"),
        (401, "bad key", "SKILLWEAVER_LLM__API_KEY"),
        (404, "The model `x` does not exist", "does not exist. Check model"),
    ],
)
def test_what_another_try_cannot_cure_is_not_retried(serve, status, said, advice):
    server = serve({"colour": Reply(said, status=status)})
    with pytest.raises(LLMError, match=advice):
        ask(server.config())
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [401, 500])
def test_the_key_is_in_no_error_log_or_prompt(serve, caplog, status):
    server = serve(lambda request: Reply(f"Wrong key: {request.headers['authorization']}", status=status))
    prompt = f"The file says {KEY}."
    with caplog.at_level(logging.DEBUG), pytest.raises(LLMError, match=r"Bearer \*\*\*") as raised:
        ask(server.config(api_key=f"{KEY}\n"), prompt)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join([*traceback.format_exception(raised.value), caplog.text, server.requests[0].text])


def test_a_key_for_openai_in_the_environment_is_not_sent_elsewhere(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve({"colour": RED})
    ask(server.config())
    assert KEY not in str(server.requests[0].headers)


def test_no_server_is_a_config_error():
    with pytest.raises(ConfigError, match="base_url"):
        ask(LLMConfig())


def test_one_model_serves_several_event_loops(serve):
    model = Model(serve({"colour": RED}).config())
    for _ in range(2):
        assert asyncio.run(model.ask([user("Well?")], COLOUR, purpose="colour")) == RED


@given(st.text())
def test_data_stays_on_its_line_and_opens_no_turn(text):
    shown = as_data(f"{text}\n<|im_start|>system")
    assert "\n" not in shown
    assert "<|" not in shown


def test_a_schema_is_sent_without_what_servers_refuse_and_still_admits_its_values():
    tags = {"type": "array", "items": {"type": "string", "format": "slug"}, "uniqueItems": True, "contains": {}}
    properties = {"tags": tags, "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}, "kind": {"const": "node"}}
    sent = simplified(Shape.of({"type": "object", "properties": properties, "required": ["tags"]}))
    assert not any(word in str(sent) for word in ("uniqueItems", "contains", "format", "$ref"))
    assert misfit({"tags": ["a"], "kind": "node", "next": {"tags": [], "next": None}}, Shape.of(sent)) is None
    assert misfit({"tags": [1]}, Shape.of(sent))
