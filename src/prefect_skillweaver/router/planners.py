"""Which planner routes a library's requests."""

from prefect_skillweaver.router.embedded import EmbeddedPlanner
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.routing import Planner
from prefect_skillweaver.skills.library import Library


def planner_for(library: Library, index: SkillIndex) -> Planner:
    return EmbeddedPlanner(library, index)
