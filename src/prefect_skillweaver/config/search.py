"""Settings of search."""

from prefect_skillweaver.config.section import Section


class SearchConfig(Section):
    """`[search]`: the encoder and the index."""
