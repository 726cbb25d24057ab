"""Reading and writing the small text files that users keep."""

import os
import shutil
import uuid
from pathlib import Path

from pydantic import ValidationError

from prefect_skillweaver.errors import InputError

MEGABYTE = 1 << 20


def read_text(path: Path, *, limit: int = 8 * MEGABYTE, error: type[InputError] = InputError) -> str:
    """A UTF-8 file's text, without a BOM and with plain newlines. More than `limit` bytes are refused."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            size = os.fstat(file.fileno()).st_size
            # Only a pipe, which has no size, gets a bounded read: that reserves memory for the whole bound.
            text = file.read(-1 if size else limit + 1) if size <= limit else ""
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}. Check the path.") from cause
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause
    if max(size, len(text)) > limit:
        raise error(f"{path} is larger than the limit of {limit // MEGABYTE} MB. Check the path, or split the file.")
    return text


def write_text(path: Path, text: str) -> None:
    """Write a file whole or not at all, so that a crash or a concurrent reader never sees a part."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="\n")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as cause:
        if os.path.lexists(draft):
            draft.unlink()
        raise InputError(f"Cannot write {path}: {cause.strerror}. Choose another path.") from cause


def faults(error: ValidationError) -> str:
    """A validation error as `place: fault` phrases. It leaves the values out, as they may be secret."""
    phrases = []
    for fault in error.errors(include_url=False, include_input=False):
        place = ".".join(map(str, fault["loc"]))
        text = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        phrases.append(f"{place}: {text}" if place else text)
    return "; ".join(phrases)
