"""Settings of the embedded planner."""

from typing import Annotated

from pydantic import Field

from prefect_skillweaver.config.section import Section


class RouterConfig(Section):
    """`[router]`: the embedded planner."""

    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The weight of a skill's relevance to its clause, against its compatibility with the other steps."""
