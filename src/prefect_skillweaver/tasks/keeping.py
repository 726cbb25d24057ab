"""Keeping a step's result for a later attempt: small JSON on the server, the rest in Prefect's result storage."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from prefect.results import get_result_store
from prefect.serializers import PickleSerializer
from pydantic import TypeAdapter

from prefect_skillweaver.tasks.records import Record
from prefect_skillweaver.values import to_json

INLINE_LIMIT = 2_000_000


class NotKeptError(LookupError):
    """A result was not stored, or is in storage that this machine cannot reach."""


async def keep(value: Any, hint: Any, redact: Callable[[str], str]) -> Record:
    """A record from which `restore` gives the value back. It never raises: a finished write must be recorded."""
    with suppress(Exception):
        text = json.dumps(to_json(value), allow_nan=False)
        # Whoever can see the run can read what is on the server.
        if len(text) <= INLINE_LIMIT and redact(text) == text:
            if (data := json.loads(text)) == value:
                return {"json": data}
            if TypeAdapter(hint).validate_json(text) == value:
                return {"json": data, "typed": True}
    try:
        blob = await asyncio.to_thread(PickleSerializer().dumps, value)
        key = f"skillweaver-{uuid4().hex}"
        await _store().awrite(blob, key)
    except Exception as error:
        return {"lost": f"a {type(value).__name__} could not be stored: {type(error).__name__}"}
    return {"stored": key, "sha256": hashlib.sha256(blob).hexdigest()}


async def restore(record: Record, hint: Any = Any) -> Any:
    """The value that was kept. Raises NotKeptError."""
    if "lost" in record:
        raise NotKeptError(record["lost"])
    try:
        if "json" in record:
            return (
                TypeAdapter(hint).validate_json(json.dumps(record["json"])) if record.get("typed") else record["json"]
            )
        return PickleSerializer().loads((await _store().aread(record["stored"])).result)
    except Exception as error:
        cause = "it no longer fits the skill's type" if "json" in record else "it is not in this flow's result storage"
        raise NotKeptError(cause) from error


def _store() -> Any:
    update = {"serializer": PickleSerializer(), "cache_result_in_memory": False, "metadata_storage": None}
    return get_result_store().model_copy(update=update)
