"""The router as Python programs use it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from prefect_skillweaver.config.settings import CONFIG_NAME, Config
from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.plan.drift import with_schemas
from prefect_skillweaver.plan.model import Plan, Step
from prefect_skillweaver.router.index import Hit, SkillIndex
from prefect_skillweaver.router.model_files import Progress
from prefect_skillweaver.router.routing import Planner, Routing
from prefect_skillweaver.skills.library import Library

if TYPE_CHECKING:
    from prefect import Flow


class Router:
    """Routes requests in plain words over the skills of some sources."""

    def __init__(
        self,
        *sources: Any,
        config: Config | None = None,
        progress: Progress | None = None,
    ) -> None:
        given = sources[0] if len(sources) == 1 else None
        self.library = given if isinstance(given, Library) else Library(*sources, config=config)
        self._progress = progress

    @classmethod
    def from_config(cls, path: str | Path = CONFIG_NAME) -> Self:
        """A router over the sources and settings of a `skillweaver.toml`."""
        return cls(config=Config.load(path))

    @cached_property
    def index(self) -> SkillIndex:
        return SkillIndex(self.library, progress=self._progress)

    @cached_property
    def planner(self) -> Planner:
        from prefect_skillweaver.router.planners import planner_for

        return planner_for(self.library, self.index)

    def search(self, text: str, *, limit: int = 10, candidates: Collection[str] | None = None) -> list[Hit]:
        """The skills that best match a text, best first."""
        return self.index.search(text, limit=limit, candidates=candidates)

    def plan(
        self, request: str, *, candidates: Collection[str] | None = None, pins: Mapping[int, str] | None = None
    ) -> Routing:
        """Plan a request, calling no skill. `pins` fix a sub-task's skill, by position."""
        if not request.strip():
            raise RoutingError("The request is empty. Say in plain words what to do.")
        if re.search("[\ud800-\udfff]", request):
            raise RoutingError("The request holds bytes that are not UTF-8. Check the terminal's encoding.")
        routing = self.planner.plan(request, candidates=candidates, pins=pins)
        return replace(routing, plan=with_schemas(routing.plan, self.library)) if routing.plan else routing

    def route(self, request: str, *, allow_writes: bool = False) -> "Flow[..., dict[str, Any]]":
        """A Prefect flow for a request. A guess is refused, and so is a write unless it is allowed."""
        from prefect_skillweaver.flows.compile import compile_flow

        plan = self.plan(request).sure_plan()
        if not allow_writes and (steps := writes(plan, self.library)):
            names = ", ".join(dict.fromkeys(step.skill for step in steps))
            raise RoutingError(
                f"The plan writes, through {names}. Review router.plan(request).plan and pass allow_writes=True; "
                "or, if a skill only reads, declare it read_only."
            )
        return compile_flow(plan, self.library)


def writes(plan: Plan, library: Library) -> list[Step]:
    """The steps whose skills are not declared read-only."""
    return [step for step in plan.steps if not library.get(step.skill).policy.read_only]
