"""Which planner routes a library's requests."""

from prefect_skillweaver.router.embedded import EmbeddedPlanner
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.routing import Planner
from prefect_skillweaver.skills.library import Library


def planner_for(library: Library, index: SkillIndex) -> Planner:
    """The LLM planner if `[llm]` is set. If its server fails, so does planning: no other planner steps in."""
    if library.config.llm.is_set:
        from prefect_skillweaver.router.llm.planner import LLMPlanner

        return LLMPlanner(library, index)
    return EmbeddedPlanner(library, index)
