"""An MCP server as a source of skills."""

from pathlib import Path

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.errors import LibraryError
from prefect_skillweaver.skills.source import Source


class McpServer(Source): ...


def servers_in(label: str, path: Path, config: Config) -> list[Source]:
    raise LibraryError(f"{label}: MCP servers cannot be loaded yet.")
