"""From a plan to an ordinary Prefect flow."""

import inspect
from typing import Any

from prefect import Flow
from prefect.runtime import flow_run

from prefect_skillweaver.flows.run import RunOptions, arun_plan, run_plan
from prefect_skillweaver.flows.signature import flow_name, identifier, parameters_of
from prefect_skillweaver.plan.checker import require_runnable
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.tasks import markdown


def compile_flow(
    plan: Plan,
    library: Library,
    *,
    speculate: bool = True,
    principal: str | None = None,
    asynchronous: bool = False,
    **flow_options: Any,
) -> "Flow[..., Any]":
    """A flow that runs the plan and returns `{step id: result}`. Raises PlanError if the plan fails its check.

    Args:
        plan: What to run. Its parameters become the flow's.
        library: The skills that it names.
        speculate: Whether predicted read-only steps may start early.
        principal: Whose data the run reads; by default the deployment, or else the OS user.
        asynchronous: Make a flow that is awaited, and that runs async skills on the caller's loop.
        flow_options: Any of `prefect.flow`'s, such as `retries` or `task_runner`.
    """
    options = RunOptions(speculate=speculate, principal=principal)
    return build_flow(plan, library, options, asynchronous=asynchronous, **flow_options)


def run_name() -> str:
    """The flow's name and the run's time. It holds no parameter, since a run's name travels in notifications."""
    return f"{flow_run.flow_name} {flow_run.scheduled_start_time.astimezone():%Y-%m-%d %H:%M:%S}"


def build_flow(
    plan: Plan, library: Library, options: RunOptions, *, asynchronous: bool = False, **flow_options: Any
) -> "Flow[..., Any]":
    require_runnable(plan, library)
    parameters = parameters_of(plan)
    signature = inspect.Signature(
        [
            inspect.Parameter(
                parameter.name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if parameter.required else parameter.default,
                annotation=parameter.annotation,
            )
            for parameter in parameters
        ]
    )

    def given(*args: Any, **kwargs: Any) -> dict[str, Any]:
        values = signature.bind(*args, **kwargs).arguments
        return {parameter.key: values[parameter.name] for parameter in parameters if parameter.name in values}

    def run(*args: Any, **kwargs: Any) -> Any:
        return run_plan(plan, library, given(*args, **kwargs), options)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return await arun_plan(plan, library, given(*args, **kwargs), options)

    function: Any = arun if asynchronous else run
    function.__name__ = function.__qualname__ = identifier(plan.name, "plan")
    function.__signature__ = signature
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    described = [f"    {parameter.name}: {parameter.description}" for parameter in parameters if parameter.description]
    function.__doc__ = "\n".join(["Runs a plan.", "", "Args:", *described]) if described else None
    defaults: dict[str, Any] = {
        "name": flow_name(plan),
        "flow_run_name": run_name,
        "description": markdown.text(plan.request or plan.name, 2000),
    }
    return Flow(function, **(defaults | flow_options))
