"""Route a request in plain words over a library of skills into a checked Prefect flow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect_skillweaver.api import Router
    from prefect_skillweaver.errors import SkillweaverError
    from prefect_skillweaver.flows.compile import compile_flow
    from prefect_skillweaver.flows.handwritten.decorator import speculative
    from prefect_skillweaver.plan.checker import check
    from prefect_skillweaver.plan.model import Plan
    from prefect_skillweaver.skills.decorator import skill
    from prefect_skillweaver.skills.library import Library
    from prefect_skillweaver.speculation.freshness import invalidate
    from prefect_skillweaver.speculation.speculator import Speculator

# Loaded on first use: Prefect alone takes over a second to import, and planning never needs it.
_HOMES = {
    "Library": "skills.library",
    "Plan": "plan.model",
    "Router": "api",
    "SkillweaverError": "errors",
    "Speculator": "speculation.speculator",
    "check": "plan.checker",
    "compile_flow": "flows.compile",
    "invalidate": "speculation.freshness",
    "skill": "skills.decorator",
    "speculative": "flows.handwritten.decorator",
}

__all__ = [
    "Library",
    "Plan",
    "Router",
    "SkillweaverError",
    "Speculator",
    "check",
    "compile_flow",
    "invalidate",
    "skill",
    "speculative",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
