"""The base of the config's tables."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of the config. A misspelt key is an error, not a silently lost safety setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)
