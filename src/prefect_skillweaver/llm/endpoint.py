"""Where the model's server is, and the key to it."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.errors import ConfigError


@dataclass(frozen=True)
class Endpoint:
    base_url: str = field(repr=False)
    model: str | None
    key: str = field(repr=False)

    @classmethod
    def of(cls, settings: LLMConfig) -> "Endpoint":
        """The endpoint that `[llm]` names. Loading a block takes a request to Prefect."""
        url, model, secret = settings.base_url, settings.model, settings.api_key
        if settings.block:
            from prefect_skillweaver.flows.blocks import load_llm_endpoint

            block = load_llm_endpoint(settings.block)
            # A block's key is for the block's server alone.
            secret = secret or (block.api_key if url in (None, block.base_url) else None)
            url, model = url or block.base_url, model or block.model
        if not url:
            raise ConfigError("No language model is set. Give base_url under [llm], such as http://localhost:8000/v1.")
        key = secret.get_secret_value().strip() if secret else ""
        if not (key.isascii() and key.isprintable()):
            raise ConfigError("The language model's key holds a character that no key has. Copy it again.")
        try:
            _ = urlsplit(url).port
        except ValueError:
            raise ConfigError("base_url under [llm] is no URL. Write it like http://localhost:8000/v1.") from None
        return cls(url.rstrip("/").removesuffix("/chat/completions"), model, key)

    @property
    def label(self) -> str:
        """The server's address, without any credentials in it."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def metrics_url(self) -> str:
        return f"{self.base_url.removesuffix('/v1')}/metrics"

    def redact(self, text: str, shortest: int = 1) -> str:
        for secret in (self.key, urlsplit(self.base_url).password or ""):
            text = text.replace(secret, "***") if len(secret) >= shortest else text
        return text
