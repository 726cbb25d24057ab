"""`skillweaver.toml`, and the settings that come from the environment."""

import re
import tomllib
from pathlib import Path
from typing import Any, Self

import platformdirs
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from prefect_skillweaver.config.llm import LLMConfig
from prefect_skillweaver.config.router import RouterConfig
from prefect_skillweaver.config.search import SearchConfig
from prefect_skillweaver.config.skills import Policy, ServerConfig
from prefect_skillweaver.config.speculation import SpeculationConfig
from prefect_skillweaver.errors import ConfigError
from prefect_skillweaver.files import faults, read_text

CONFIG_NAME = "skillweaver.toml"

# tomllib's memory grows with the square of a dotted key's parts.
_DEEP_KEY = re.compile(
    r"""^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){64}""", re.MULTILINE
)


class Config(BaseSettings):
    """The whole configuration. `SKILLWEAVER_<TABLE>__<KEY>` in the environment wins over the file."""

    model_config = SettingsConfigDict(env_prefix="SKILLWEAVER_", env_nested_delimiter="__", frozen=True, extra="forbid")

    file: Path | None = None
    root: Path = Field(default_factory=Path.cwd)
    """The folder that `sources` are relative to: the config file's own."""
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("skillweaver", appauthor=False))
    sources: tuple[str, ...] = ()
    skills: dict[str, Policy] = {}
    servers: dict[str, ServerConfig] = {}
    search: SearchConfig = SearchConfig()
    router: RouterConfig = RouterConfig()
    speculation: SpeculationConfig = SpeculationConfig()
    llm: LLMConfig = LLMConfig()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Read a config file. With no path, only the defaults and the environment apply."""
        table: dict[str, Any] = {}
        if path is not None:
            table = _read_toml(Path(path))
            if unknown := sorted(table.keys() - (cls.model_fields.keys() - {"file", "root"})):
                raise ConfigError(f"{path} has an unknown key: {', '.join(unknown)}. Correct or remove it.")
            table["file"] = Path(path).absolute()
            table["root"] = table["file"].parent
            if isinstance(table.get("home"), str):
                table["home"] = table["root"] / Path(table["home"]).expanduser()
        place = path or "The SKILLWEAVER_* environment"
        try:
            return cls(**table)
        except ValidationError as cause:
            raise ConfigError(f"{place} has a bad setting. {faults(cause)}. Correct or remove it.") from None
        except SettingsError as cause:
            raise ConfigError(f"A SKILLWEAVER_* variable is malformed: {cause}. Correct or unset it.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, error=ConfigError)
    too_deep = ConfigError(f"{path} is nested too deeply. No setting needs more than a few levels.")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as cause:
        raise ConfigError(f"{path} is not valid TOML: {cause}. Correct that line.") from cause
