"""Settings of search."""

from typing import Annotated

from pydantic import Field

from prefect_skillweaver.config.section import Section

Model = Annotated[str, Field(min_length=1)]


class SearchConfig(Section):
    """`[search]`: the encoder and the index."""

    body: bool = False
    """Whether the start of a SKILL.md file's instructions counts, beside its name and description."""
    model: Model | None = None
    """A sentence-transformers model, by name or folder, in place of the built-in encoder."""
    reranker: Model | None = None
    """A cross-encoder, by name or folder, that reorders the best hits."""
