"""Fetching a model's files from the Hugging Face Hub, once."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect_skillweaver.errors import EncoderError
from prefect_skillweaver.values import shorten

Progress = Callable[[str, int, int | None], None]
"""Told what is under way, how much of it is done, and the total if that is known."""


def fetch(repository: str, revision: str, name: str, progress: Progress | None) -> Path:
    """A file of a model. As `revision` is a commit, a cached file is used without asking the network."""
    from huggingface_hub.constants import HF_HUB_CACHE

    # The cache's documented layout. Importing the hub's own look-up costs a tenth of a cold search.
    cached = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", revision, name)
    if os.path.isfile(cached):  # noqa: PTH113  Path.is_file raises where the cache may not be read.
        return cached
    from huggingface_hub import hf_hub_download

    bar = _reporting_bar(progress) if progress else None
    try:
        return Path(hf_hub_download(repository, name, revision=revision, tqdm_class=bar))
    except Exception as cause:  # The hub lets through its own errors, its HTTP client's and the disk's.
        reason = shorten(str(cause.__cause__ or cause).partition("\n")[0], 200).rstrip(".")
        raise EncoderError(
            f"Cannot download the text encoder {repository}: {reason}. It is needed once (90 MB). Check the "
            "connection to huggingface.co, set HF_ENDPOINT to a mirror, or set HF_HUB_CACHE to a copy of "
            "the cache of a machine that has it."
        ) from cause


def _reporting_bar(progress: Progress) -> Any:
    """The hub reports only to a tqdm class. This one draws nothing, and passes the count on."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            progress("Downloading the text encoder", int(self.n), self.total)

    return Bar
