"""Running a plan from outside any flow, and hearing how it went."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import Abort, Pause
from prefect.flow_engine import run_flow

from prefect_skillweaver.flows.compile import build_flow
from prefect_skillweaver.flows.head_start import HeadStart
from prefect_skillweaver.flows.report import Listener, RunReport
from prefect_skillweaver.flows.run import RunOptions
from prefect_skillweaver.flows.signature import parameters_of
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library


def execute(
    plan: Plan,
    library: Library,
    parameters: Mapping[str, Any],
    *,
    speculate: bool = True,
    dry_run: bool = False,
    principal: str | None = None,
    listener: Listener | None = None,
    head_start: HeadStart | None = None,
) -> RunReport:
    """Run a plan as a flow. A run that fails or waits is reported, and only bad input raises."""
    options = RunOptions(speculate, dry_run, principal, listener, stay=False, head_start=head_start)
    return launch(plan, library, parameters, options)


def launch(
    plan: Plan, library: Library, parameters: Mapping[str, Any], options: RunOptions, run: FlowRun | None = None
) -> RunReport:
    """Start a new flow run, or go on with one."""
    report = options.report or RunReport()
    flow = build_flow(plan, library, replace(options, report=report))
    values = parameter_values(plan, parameters)
    named = {parameter.name: values[parameter.key] for parameter in parameters_of(plan)}
    try:
        state: Any = run_flow(flow, flow_run=run, parameters=named, return_type="state")
    except KeyboardInterrupt as interrupt:
        if report.flow_run_id:
            interrupt.add_note(f"To go on: skillweaver resume {report.flow_run_id}")
        raise
    except Pause:
        report.state = "PAUSED"
    except Abort as error:
        report.state = "RUNNING"
        report.errors.setdefault("", str(error))
    else:
        report.state = state.type.value
        if not state.is_completed() and not report.errors:
            report.errors[""] = state.message
    return report
