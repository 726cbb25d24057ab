"""The options that commands share, and the library that they describe."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from prefect_skillweaver.errors import InputError, LibraryError

if TYPE_CHECKING:
    from prefect_skillweaver.skills.library import Library

_SHARED = Group("Shared options", sort_key=1)

Batch = Annotated[
    Path | None,
    Parameter(metavar="FILE", help="JSON lines of id, query and, optionally, candidates. Prints a JSON line each."),
]
Pins = Annotated[
    list[str] | None,
    Parameter(name="--pin", metavar="N=SKILL", help="Use this skill for part N of the request. Repeatable."),
]


@Parameter(name="*", group=_SHARED)
@dataclass(frozen=True, kw_only=True)
class Options:
    """What every command takes."""

    json: Annotated[bool, Parameter(help="Print only JSON on standard output.")] = False
    verbose: Annotated[bool, Parameter(alias="-v", help="Show Prefect's logs, and tracebacks.")] = False


@Parameter(name="*", group=_SHARED)
@dataclass(frozen=True, kw_only=True)
class LibraryOptions(Options):
    """What every command that needs skills takes."""

    config: Annotated[Path | None, Parameter(metavar="FILE", help="The config; by default ./skillweaver.toml.")] = None
    skills: Annotated[
        list[str] | None,
        Parameter(metavar="SOURCE", help="A source of skills, in place of the config's sources. Repeatable."),
    ] = None

    def library(self) -> "Library":
        """The library, of which nothing is loaded yet."""
        from prefect_skillweaver.config.settings import CONFIG_NAME, Config
        from prefect_skillweaver.skills.library import Library

        path = self.config or (CONFIG_NAME if Path(CONFIG_NAME).exists() else None)
        config = Config.load(path)
        if not (self.skills or config.sources or any(server.block for server in config.servers.values())):
            cause = f"{path} lists no sources" if path else f"there is no {CONFIG_NAME} in this folder"
            raise LibraryError(
                f"The library is empty: {cause}. Name a source with --skills tools.py or a config with --config FILE, "
                "or start a project with `skillweaver init`."
            )
        return Library(*self.skills or (), config=config)


NO_OPTIONS = LibraryOptions()


def pairs(given: Iterable[str] | None, usage: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option, as typed."""
    values: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not (equals and (name := name.strip())):
            raise InputError(f"{pair!r} is not a name and a value. Write it as {usage}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{name} is given two different values. Give {usage} once for each.")
    return values
