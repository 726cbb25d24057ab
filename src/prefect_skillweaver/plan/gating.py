"""The rights of a plan that nobody has reviewed."""

from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.skills.library import Library


def gated(plan: Plan, library: Library) -> Plan:
    """The plan with each write waiting for approval, and going no wider than its skill's owner allows."""
    steps = tuple(
        step
        if library.get(step.skill).policy.read_only
        else step.model_copy(update={"approval": True, "concurrency": None})
        for step in plan.steps
    )
    return plan.model_copy(update={"steps": steps})
