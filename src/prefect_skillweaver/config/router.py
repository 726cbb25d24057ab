"""Settings of the embedded planner."""

from prefect_skillweaver.config.section import Section


class RouterConfig(Section):
    """`[router]`: the embedded planner."""
