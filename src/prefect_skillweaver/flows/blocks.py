"""Prefect blocks for an MCP server and an LLM endpoint, and their loading by the names that the config gives."""

import re
from typing import Any, Self, TypeVar

from prefect.blocks.core import Block
from prefect.settings import get_current_settings
from prefect.types import SecretDict
from pydantic import ConfigDict, Field, SecretStr, ValidationError, model_validator

from prefect_skillweaver.errors import ConfigError
from prefect_skillweaver.files import faults

B = TypeVar("B", bound=Block)


class McpServer(Block):
    """How Skillweaver reaches an MCP server: a command to start, or a URL.

    Name it in `skillweaver.toml`, under `[servers.NAME]`, as `block = "BLOCK_NAME"`.
    """

    _block_type_name = "Skillweaver MCP Server"
    _block_type_slug = "skillweaver-mcp-server"
    model_config = ConfigDict(hide_input_in_errors=True)

    command: str | None = Field(default=None, description="The program that serves over stdio, such as `uvx`.")
    args: list[str] = Field(default_factory=list, description="Its arguments. Write a secret as `${NAME}` from `env`.")
    cwd: str | None = Field(default=None, description="The folder to start it in, relative to the config file.")
    url: str | None = Field(default=None, description="In place of a command. Write a secret as `${NAME}` from `env`.")
    env: SecretDict = Field(default_factory=lambda: SecretDict({}), description="Environment variables. All masked.")
    headers: SecretDict = Field(default_factory=lambda: SecretDict({}), description="HTTP headers. All masked.")

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class LlmEndpoint(Block):
    """An OpenAI-compatible server, such as vLLM, for Skillweaver's planner and agent steps.

    Name it in `skillweaver.toml`, under `[llm]`, as `block = "BLOCK_NAME"`.
    """

    _block_type_name = "Skillweaver LLM Endpoint"
    _block_type_slug = "skillweaver-llm-endpoint"
    model_config = ConfigDict(hide_input_in_errors=True)

    base_url: str = Field(title="Base URL", description="Such as `http://localhost:8000/v1`.")
    model: str | None = Field(default=None, description="The model's name on that server.")
    api_key: SecretStr | None = Field(default=None, title="API key", description="Masked.")


def load_mcp_server(name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """A saved server as an entry of an MCP config file, and the values of the `${...}` that stand for its secrets."""
    block = _load(McpServer, name)
    variables: dict[str, str] = {}

    def hidden(secrets: SecretDict, prefix: str) -> dict[str, str]:
        entries = {}
        for key, value in secrets.get_secret_value().items():
            variable = prefix + re.sub("[{}:]", "_", key)
            # The UI's form takes JSON, so a value may be a number or `true`.
            variables[variable] = str(value).lower() if isinstance(value, bool) else str(value)
            entries[key] = f"${{{variable}}}"
        return entries

    env = hidden(block.env, "")
    if block.url:
        return {"url": block.url, "headers": hidden(block.headers, "header ")}, variables
    return {"command": block.command, "args": block.args, "cwd": block.cwd or ".", "env": env}, variables


def load_llm_endpoint(name: str) -> LlmEndpoint:
    """A saved endpoint."""
    return _load(LlmEndpoint, name)


def _load(kind: type[B], name: str) -> B:
    """One blocking request, from any thread, with or without a running event loop."""
    slug = kind.get_block_type_slug()
    label = f"The block {slug}/{name.removeprefix(f'{slug}/')}"
    # Prefect would otherwise spend seconds on starting a server of its own.
    if not get_current_settings().api.url:
        raise ConfigError(f"{label} is kept on a Prefect server, and none is set. Set PREFECT_API_URL.")
    try:
        block: Any = kind.load(name.removeprefix(f"{slug}/"), _sync=True)  # type: ignore[call-arg]
    except Exception as error:
        invalid = error if isinstance(error, ValidationError) else error.__cause__
        if isinstance(invalid, ValidationError):
            raise ConfigError(f"{label} is malformed: {faults(invalid)}. Correct it in the Prefect UI.") from None
        if isinstance(error, ValueError):
            raise ConfigError(f"{label} does not exist. Save it, or correct `block` in the config.") from None
        raise ConfigError(f"{label} could not be read: {error}. Check that the Prefect server is up.") from error
    loaded: B = block
    return loaded
