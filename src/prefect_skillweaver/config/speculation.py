"""Settings of speculation."""

from prefect_skillweaver.config.section import Section


class SpeculationConfig(Section):
    """`[speculation]`: budgets and history."""
