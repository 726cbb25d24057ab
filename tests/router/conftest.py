from importlib.resources import files

import pytest

from prefect_skillweaver import Router
from prefect_skillweaver.plan.checker import check


class Planning:
    """A router whose every plan is also put through the checker."""

    def __init__(self, *sources):
        self.router = Router(*sources)

    def plan(self, text, **options):
        routing = self.router.plan(text, **options)
        if routing.plan:
            plan = routing.plan.model_copy(update={"status": None})
            errors = [str(f) for f in check(plan, self.router.library) if f.severity == "error"]
            assert not [error for error in errors if "catalog" not in error.lower()]
        return routing

    def calls(self, text, status="ready", **options):
        """Each step's skill, with the values that it takes from the request."""
        routing = self.plan(text, **options)
        assert routing.status == status, routing.subtasks
        defaults = {name: schema.get("default") for name, schema in routing.plan.parameters.items()}

        def filled(value):
            if isinstance(value, dict):
                return defaults[value["$param"]] if "$param" in value else {k: filled(v) for k, v in value.items()}
            return [filled(item) for item in value] if isinstance(value, list) else value

        def said(step):
            return {k: filled(v) for k, v in step.arguments.items() if not (isinstance(v, dict) and "$step" in v)}

        return [(step.skill.split("/")[-1], said(step)) for step in routing.plan.steps]


@pytest.fixture(scope="session")
def planning(tmp_path_factory):
    home = tmp_path_factory.mktemp("planning")

    def over(*sources):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SKILLWEAVER_HOME", str(home))
            return Planning(*sources)

    return over


@pytest.fixture(scope="session")
def starter(planning):
    return planning(str(files("prefect_skillweaver") / "starter" / "tools.py"))
