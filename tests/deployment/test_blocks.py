import asyncio
import hashlib
import sys
import uuid
from importlib.metadata import entry_points
from pathlib import Path

import httpx
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings
from pydantic import ValidationError

from prefect_skillweaver import Library, Router
from prefect_skillweaver.errors import ConfigError, LLMError, SkillFailedError
from prefect_skillweaver.flows import blocks
from prefect_skillweaver.flows.blocks import LlmEndpoint, McpServer, load_llm_endpoint, load_mcp_server
from prefect_skillweaver.llm.scripted import Reply, ScriptedServer

SECRET = "t0ken-${HOME}-x"


@pytest.fixture
def save(prefect_api):
    def saved(block):
        name = f"test-{uuid.uuid4().hex}"
        block.save(name)
        return name

    return saved


def test_prefect_finds_the_blocks_by_their_entry_point():
    assert blocks.__name__ in {point.value for point in entry_points(group="prefect.collections")}


@pytest.mark.parametrize(
    "block",
    [
        McpServer(command="serve", env={"TOKEN": SECRET}),
        McpServer(url="http://127.0.0.1:9/mcp", headers={"Authorization": SECRET}),
        LlmEndpoint(base_url="http://127.0.0.1:9/v1", api_key=SECRET),
    ],
    ids=["env", "headers", "api_key"],
)
def test_secrets_are_masked_in_the_api_and_in_print(save, prefect_api, block):
    path = f"block_types/slug/{block.get_block_type_slug()}/block_documents/name/{save(block)}"

    assert "t0ken" not in httpx.get(f"{prefect_api}/{path}", trust_env=False).raise_for_status().text
    assert "t0ken" not in repr(block) + block.model_dump_json()


def test_a_server_from_a_block_gets_its_secret_and_never_shows_it(save, project):
    name = save(McpServer(command=sys.executable, args=["server.py", "vault"], env={"TOKEN": SECRET}))
    Path("blocks.toml").write_text(Path("blocks.toml").read_text().replace('"vault"', f'"{name}"'))

    with Library.from_config("blocks.toml") as library:
        answer = asyncio.run(library.call(library.get("vault/fingerprint"), {}))
        with pytest.raises(SkillFailedError, match="has expired") as failure:
            asyncio.run(library.call(library.get("vault/complain"), {}))

    assert hashlib.sha256(SECRET.encode()).hexdigest() in str(answer)
    assert "t0ken" not in str(failure.value)


def test_the_planner_calls_the_endpoint_of_a_block_with_its_key(save, project):
    with ScriptedServer(lambda _: Reply("No such key.", status=401)) as server:
        name = save(LlmEndpoint(base_url=server.url, model="ours", api_key="key-from-the-block"))
        Path("llm.toml").write_text(f'sources = ["shop.py"]\n[llm]\nblock = "{name}"\n')
        with pytest.raises(LLMError) as failure:
            Router.from_config("llm.toml").plan("look up the customer ana@example.com")

    request = server.requests[0]
    assert (request.body["model"], request.headers["authorization"]) == ("ours", "Bearer key-from-the-block")
    assert "key-from-the-block" not in str(failure.value)


def test_a_block_loads_inside_an_event_loop_and_by_its_full_slug(save):
    name = save(McpServer(url="http://127.0.0.1:9/${PATH_KEY}", env={"PATH_KEY": 7}, headers={"X-Key": SECRET}))

    async def load():
        return load_mcp_server(f"skillweaver-mcp-server/{name}")

    entry, variables = asyncio.run(load())
    assert "t0ken" not in str(entry)
    assert sorted(variables.values()) == ["7", SECRET]


def test_a_missing_block_or_server_is_named(prefect_api):
    with pytest.raises(ConfigError, match="skillweaver-llm-endpoint/absent does not exist"):
        load_llm_endpoint("absent")
    with temporary_settings({PREFECT_API_URL: ""}), pytest.raises(ConfigError, match="Set PREFECT_API_URL"):
        load_llm_endpoint("absent")


def test_a_server_needs_one_way_in(save):
    with pytest.raises(ValidationError, match="either a command or a url") as failure:
        McpServer(env={"TOKEN": SECRET})
    assert "t0ken" not in str(failure.value)
    # The UI's form can save what the class would refuse.
    block = McpServer(command="serve", env={"TOKEN": SECRET}).model_copy(update={"command": None})
    with pytest.raises(ConfigError, match="either a command or a url"):
        load_mcp_server(save(block))
