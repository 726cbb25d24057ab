"""Routing inside a flow run, where nobody has reviewed the plan."""

import json
from collections.abc import Mapping
from typing import Any

from prefect.logging import get_run_logger

from prefect_skillweaver.errors import RoutingError
from prefect_skillweaver.plan.drift import with_schemas
from prefect_skillweaver.plan.gating import gated
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.router.index import SkillIndex
from prefect_skillweaver.router.planners import planner_for
from prefect_skillweaver.skills.library import Library


def gated_plan(request: str, values: Mapping[str, Any], library: Library) -> Plan:
    """A sure and complete plan for a request, in which every write needs approval."""
    if not request.strip():
        raise RoutingError("The request is empty. Say in plain words what to do.")
    library.require_skills()
    for problem in library.problems:
        get_run_logger().warning("%s: %s", problem.source, problem.message)
    plan = planner_for(library, SkillIndex(library)).plan(request).sure_plan()
    if missing := [name for name, schema in plan.parameters.items() if "default" not in schema and name not in values]:
        example = json.dumps(dict.fromkeys(missing, "..."))
        raise RoutingError(f"The request does not give {', '.join(missing)}. Add it, or set `values` to {example}.")
    return with_schemas(gated(plan, library), library)
