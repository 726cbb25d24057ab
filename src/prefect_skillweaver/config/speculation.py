"""Settings of speculation."""

from typing import Annotated

from pydantic import Field

from prefect_skillweaver.config.section import Section


class SpeculationConfig(Section):
    """`[speculation]`: budgets and history."""

    concurrency: Annotated[int, Field(ge=0, le=1000)] = 8
    """Early calls that one run may have in flight."""
    per_minute: Annotated[int, Field(ge=1)] = 600
    """Early calls that may start in any minute, over all the runs of a process that share a library."""
    budget: Annotated[float, Field(ge=0)] = 100
    """The total `cost` of one run's early calls that are not committed: the most that it can waste."""
    depth: Annotated[int, Field(ge=1, le=100)] = 8
    """How many steps ahead of the running ones a call may start."""
    min_probability: Annotated[float, Field(gt=0, le=1)] = 0.3
    min_seconds: Annotated[float, Field(ge=0)] = 0.02
    """A skill that answers faster than this does not start early."""
    history_days: Annotated[float, Field(ge=0)] = 30
    """How long an observation is kept. With 0, history is neither read nor written."""
    history_size: Annotated[int, Field(ge=1)] = 100_000
    """How many observations are kept."""
    history_storage: str | None = None
    """A Prefect storage block, as `type/name`, that keeps history for workers whose disks do not last."""
