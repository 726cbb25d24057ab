"""Keeping a step's result for a later attempt: small JSON on the server, the rest in Prefect's result storage."""

import asyncio
import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid4

import cloudpickle
from prefect.context import FlowRunContext
from prefect.filesystems import LocalFileSystem
from prefect.results import aget_default_result_storage, aresolve_result_storage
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
        blob = await asyncio.to_thread(cloudpickle.dumps, value)
        key, storage = f"skillweaver-{uuid4().hex}", await _storage(None)
        await _finished(storage.write_path(key, blob))
    except Exception as error:
        return {"lost": f"a {type(value).__name__} could not be stored: {type(error).__name__}"}
    block = storage._block_document_id
    return {"stored": key, "block": block and str(block), "sha256": hashlib.sha256(blob).hexdigest()}


async def restore(record: Record, hint: Any = Any) -> Any:
    """The value that was kept. Raises NotKeptError."""
    if "lost" in record:
        raise NotKeptError(record["lost"])
    try:
        if record.get("typed"):
            return TypeAdapter(hint).validate_json(json.dumps(record["json"]))
        if "json" in record:
            return record["json"]
        blob = await _finished((await _storage(record["block"])).read_path(record["stored"]))
        if hashlib.sha256(blob).hexdigest() != record["sha256"]:
            raise ValueError("the stored result has been changed")
        return cloudpickle.loads(blob)
    except Exception as error:
        cause = "it no longer fits the skill's type" if "json" in record else "it is not in this flow's result storage"
        raise NotKeptError(cause) from error


async def discard(records: Iterable[Record]) -> None:
    """Delete what a completed run stored on the local disk. Other storage has its own rules for that."""
    for record in records:
        with suppress(OSError):
            if "stored" in record and isinstance(storage := await _storage(record["block"]), LocalFileSystem):
                await asyncio.to_thread(storage._resolve_path(record["stored"]).unlink)


async def _storage(block: str | None) -> Any:
    if block:
        return await aresolve_result_storage(UUID(block))
    flow = FlowRunContext.get()
    return (flow and flow.result_store.result_storage) or await aget_default_result_storage()


async def _finished(answer: Any) -> Any:
    """A storage block's methods are sync in some and async in others."""
    return await answer if inspect.isawaitable(answer) else answer
