"""Settings of the language model."""

from typing import Annotated

from pydantic import Field, SecretStr

from prefect_skillweaver.config.section import Section


class AgentConfig(Section):
    """`[llm.agent]`: the limits of an agent step, or of a SKILL.md skill."""

    width: Annotated[int, Field(ge=1, le=64)] = 4
    """Calls that the model may make in one turn."""
    max_turns: Annotated[int, Field(ge=1, le=1000)] = 20
    max_tokens: Annotated[int, Field(ge=1)] = 200_000
    """Prompt and completion tokens of all its turns together."""
    max_skills: Annotated[int, Field(ge=1, le=200)] = 20
    """How many skills the model is offered. If more are allowed, those nearest to the task are retrieved."""
    max_result: Annotated[int, Field(ge=100)] = 8_000
    """Characters of one result that the model is shown."""


class LLMConfig(Section):
    """`[llm]`: an OpenAI-compatible server, and how the planner uses it."""

    base_url: Annotated[str, Field(pattern=r"^https?://[^\s/]+")] | None = None
    model: str | None = None
    """May be left out if the server has only one."""
    api_key: SecretStr | None = None
    block: str | None = None
    """The name of a saved LlmEndpoint block, which supplies whichever of the three keys above are not set."""

    temperature: Annotated[float, Field(ge=0, le=2)] = 0.1
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    timeout: Annotated[float, Field(gt=0)] = 120
    """Seconds for one answer."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    max_output: Annotated[int, Field(ge=16)] = 1024
    """Tokens of one answer."""
    max_input: Annotated[int, Field(ge=100)] = 24_000
    """Characters of data that a step puts in a prompt."""
    pacing: bool = True

    sad_rounds: Annotated[int, Field(ge=0, le=10)] = 1
    sad_hints: Annotated[int, Field(ge=1, le=100)] = 15
    sad_threshold: Annotated[float, Field(ge=0, le=1)] = 0.6
    rerank: bool = True
    repairs: Annotated[int, Field(ge=0, le=10)] = 2
    cascade: bool = False
    """Skip the model when the embedded planner's plan is `ready`."""

    agent: AgentConfig = AgentConfig()

    @property
    def is_set(self) -> bool:
        return bool(self.base_url or self.block)
