"""Tool listings kept on disk, so that planning starts no server."""

import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from prefect_skillweaver.errors import InputError
from prefect_skillweaver.files import write_text

FOLDER_NAME = "listings-1"
FAILURE_SECONDS = 600
"""How long planning passes over a server that hung, so that each request does not wait for it again."""

logger = logging.getLogger(__name__)


class ToolListing(BaseModel):
    """What a server answered when it was asked for its tools. It holds none of the server's secrets."""

    tools: list[dict[str, Any]] = []
    problems: list[str] = []
    failure: str | None = None
    made: float = Field(default_factory=time.time)


class SavedListing:
    """The file of one server. Other settings, or an edit to its script, give another key."""

    def __init__(self, home: Path, key: object) -> None:
        self._path = home / FOLDER_NAME / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.json"

    def read(self) -> ToolListing | None:
        """The listing, unless there is none or it is damaged."""
        with suppress(OSError, ValidationError):
            listing = ToolListing.model_validate_json(self._path.read_bytes())
            if listing.failure is None or 0 <= time.time() - listing.made < FAILURE_SECONDS:
                return listing
        return None

    def write(self, listing: ToolListing) -> None:
        try:
            write_text(self._path, listing.model_dump_json())
        except (InputError, ValueError) as cause:
            logger.warning("A server's list of tools is not kept, so planning will start it again. %s", cause)
