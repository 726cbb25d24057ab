"""All that a generated flow file calls.

Users keep those files, so these names and signatures never change. A new shape of file gets a `deployed_v2`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from prefect_skillweaver.config.settings import Config
from prefect_skillweaver.flows.compile import run_name
from prefect_skillweaver.flows.run import PlanSource, RunOptions, run_plan
from prefect_skillweaver.flows.signature import parameters_of
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.discovery import anchored
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.tasks import markdown

__all__ = ["Project", "SavedPlan", "run_name"]


class SavedPlan:
    """The plan in a flow file."""

    def __init__(self, text: str) -> None:
        self._plan = plan = Plan.loads(text, source="The flow file's plan")
        self.defaults: dict[str, Any] = {parameter.key: parameter.default for parameter in parameters_of(plan)}
        # `prefect deploy` would fill in a `{{ $TOKEN }}` here. Markdown shows an escaped brace as a brace.
        self.description = markdown.text(plan.request or plan.name, 2000).replace("{", r"\{")


class Project:
    """Where a flow's skills are. Nothing is read or started until a run needs it.

    Args:
        folder: What the other paths are relative to.
        config: The config file, if there is one.
        sources: Sources of skills, in place of the config's.
    """

    def __init__(self, folder: Path, *, config: str | None = None, sources: Sequence[str] = ()) -> None:
        self._folder, self._config, self._sources = folder, config, sources

    def run(
        self, plan: SavedPlan, parameters: Mapping[str, Any], *, speculate: bool = True, principal: str | None = None
    ) -> dict[str, Any]:
        """The body of a flow that follows a plan."""
        with self._library() as library:
            return _run(plan._plan, library, parameters, speculate, principal)

    def route(
        self, request: str, values: Mapping[str, Any] | None, *, speculate: bool = True, principal: str | None = None
    ) -> dict[str, Any]:
        """The body of a flow that routes a request. It refuses a guess, and each write waits for approval."""
        # Here, so that a flow with a saved plan never loads the router.
        from prefect_skillweaver.flows.on_request import gated_plan

        with self._library() as library:
            plan = partial(gated_plan, request, values or {}, library)
            return _run(plan, library, values or {}, speculate, principal)

    def _library(self) -> Library:
        if self._config:
            config = Config.load(self._folder / Path(self._config).expanduser())
        else:
            config = Config.load().model_copy(update={"root": self._folder})
        return Library(*(anchored(source, self._folder) for source in self._sources), config=config)


def _run(
    plan: PlanSource, library: Library, parameters: Mapping[str, Any], speculate: bool, principal: str | None
) -> dict[str, Any]:
    options = RunOptions(speculate=speculate, principal=principal)
    # This may be a final state. Prefect unwraps it, so whoever calls the flow gets `{step id: result}`.
    return cast(dict[str, Any], run_plan(plan, library, parameters, options))
