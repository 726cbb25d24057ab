"""What an owner says of skills and servers."""

from typing import Annotated

from pydantic import Field

from prefect_skillweaver.config.section import Section


class Policy(Section):
    """What a skill's owner says of it, in `@skill(...)` or under `[skills."<glob>"]`."""

    read_only: bool = False
    max_age: Annotated[float, Field(ge=0)] = 0
    idempotent: bool = False
    requires: tuple[str, ...] = ()
    resources: tuple[str, ...] | None = None
    concurrency: Annotated[int, Field(ge=1)] | None = None
    rate: Annotated[float, Field(gt=0)] | None = None
    """Calls a second."""
    cost: Annotated[float, Field(ge=0)] = 1

    @property
    def may_start_early(self) -> bool:
        return self.read_only and self.max_age > 0


class ServerConfig(Section):
    """`[servers.<name>]`: an MCP server."""

    trust_hints: bool = False
    concurrency: Annotated[int, Field(ge=1)] | None = None
    rate: Annotated[float, Field(gt=0)] | None = None
    """Calls a second."""
    start_timeout: Annotated[float, Field(gt=0)] = 60
    """Seconds to start, and again to list its tools."""
    call_timeout: Annotated[float, Field(gt=0)] = 600
    """Seconds to answer one call."""
    block: str | None = None
    """The name of a saved McpServer block that says how to reach it."""
