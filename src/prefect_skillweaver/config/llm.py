"""Settings of the language model."""

from pydantic import SecretStr

from prefect_skillweaver.config.section import Section


class LLMConfig(Section):
    """`[llm]`: an OpenAI-compatible server."""

    base_url: str | None = None
    model: str | None = None
    api_key: SecretStr | None = None
    block: str | None = None
    """The name of a saved LlmEndpoint block, in place of the three keys above."""
