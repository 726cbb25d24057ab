"""Five tools that stand in for a whole library."""

import functools
import json
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from prefect_skillweaver.api import Router
from prefect_skillweaver.errors import InputError, SkillweaverError
from prefect_skillweaver.flows.report import RunReport
from prefect_skillweaver.plan import checker
from prefect_skillweaver.plan.arguments import parameter_values
from prefect_skillweaver.plan.gating import gated
from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.serving.runs import Runs
from prefect_skillweaver.tasks.places import resume_command
from prefect_skillweaver.values import shorten

RESULT_LENGTH = 40_000
MAX_CALLS_SHOWN = 50

INSTRUCTIONS = """\
This server runs work over a large library of skills, as Prefect flows. Try `plan` first. If its plan is not right, \
correct it or write one with the skills that `search` finds, `check` it, and `run` it.

A plan is {"steps": [{"id": "a", "skill": "<skill id>", "arguments": {...}}, ...]}. Any argument may be:
- {"$step": "a"}: the result of step a; add "$path": "<JMESPath>" for a part of it
- {"$template": "Order {0} is late", "$refs": [<references>]}
- {"$item": "<JMESPath, or @>"}, in a step with "for_each": <a list, or a reference to one>
- {"$param": "name"}, with "parameters": {"name": <JSON Schema>} beside "steps"
A step may also have "after": [ids] and "when": <a reference>. Steps that are not linked run side by side.

Every write waits until the owner approves it, outside this server. Tell the user, then ask `status`."""

PlanInput = Annotated[dict[str, Any] | str, Field(description="A plan, as an object or as YAML.")]
Wait = Annotated[float, Field(ge=0, le=600, description="How long to wait for the run to end.")]


class Tools:
    """Each public method is a tool, and its docstring is what a model reads."""

    def __init__(self, router: Router, runs: Runs) -> None:
        self._router, self._library, self._runs = router, router.library, runs
        self._routing = threading.Lock()

    def search(self, query: str, limit: Annotated[int, Field(ge=1, le=50)] = 10) -> dict[str, Any]:
        """Find the skills that fit a text, best first, with their schemas."""
        with self._routing:
            skills = [hit.skill for hit in self._router.search(query, limit=limit)]
        return {
            "skills": [
                {"id": skill.id, "description": shorten(skill.description, 1000), "read_only": skill.policy.read_only}
                | {"input_schema": dict(skill.input_schema), "output_schema": skill.output_schema}
                for skill in skills
            ]
        }

    def plan(self, request: str) -> dict[str, Any]:
        """Draft a plan for a request in plain words. It calls no skill. `status` says how sure the draft is."""
        with self._routing:
            answer = self._router.plan(request).to_dict()
        (answer["plan"] or {}).pop("schemas", None)
        return answer

    def check(self, plan: PlanInput) -> dict[str, Any]:
        """Find everything that is wrong with a plan, each with its fix. It calls no skill."""
        findings = checker.check(_read(plan), self._library)
        ok = not any(finding.severity == "error" for finding in findings)
        return {"ok": ok, "findings": [asdict(finding) for finding in findings]}

    def run(
        self,
        plan: PlanInput | None = None,
        request: Annotated[str | None, Field(description="In place of a plan. A guess is refused.")] = None,
        parameters: dict[str, Any] | None = None,
        dry_run: Annotated[bool, Field(description="Make the reads, and only show the writes.")] = False,
        speculate: Annotated[bool, Field(description="Let predicted reads start early.")] = True,
        wait_seconds: Wait = 45,
    ) -> dict[str, Any]:
        """Run a plan or a request as a Prefect flow. Reads run at once; each write waits for the owner's approval."""
        if (plan is None) == (request is None):
            raise InputError("Give either `plan` or `request`.")
        with self._routing:
            asked = _read(plan) if plan is not None else self._router.plan(request or "").sure_plan()
        checker.require_runnable(asked, self._library)
        values = parameter_values(asked, parameters or {})
        run_id = self._runs.start(gated(asked, self._library), values, speculate=speculate, dry_run=dry_run)
        return self.status(run_id, wait_seconds)

    def status(self, flow_run_id: str, wait_seconds: Wait = 0) -> dict[str, Any]:
        """How a run that `run` started stands: its state, its results, and what waits for the owner."""
        return self._shown(self._runs.report(flow_run_id, wait_seconds))

    def _shown(self, report: RunReport) -> dict[str, Any]:
        answer = report.to_dict()
        answer["speculation"].pop("launches")
        answer["results"] = {step: self._bounded(value) for step, value in answer["results"].items()}
        for key in ("waiting", "would_call"):
            calls = answer[key]
            answer[key] = [call | {"arguments": self._bounded(call["arguments"])} for call in calls[:MAX_CALLS_SHOWN]]
            if len(calls) > MAX_CALLS_SHOWN:
                answer[f"{key}_left_out"] = len(calls) - MAX_CALLS_SHOWN
        if report.waiting and report.flow_run_id:
            command = resume_command(report.flow_run_id, [(call.reason, call.place) for call in report.waiting])
            answer["for_the_owner"] = f"The owner decides, in the Prefect UI or with: {command}"
        return answer

    def _bounded(self, value: Any) -> Any:
        """A model's context is small, and a server's secret is not the client's to see."""
        text = json.dumps(value, ensure_ascii=False)
        safe = self._library.redact(text)
        return value if safe == text and len(text) <= RESULT_LENGTH else {"$preview": shorten(safe, RESULT_LENGTH)}


def _read(plan: dict[str, Any] | str) -> Plan:
    return Plan.loads(plan) if isinstance(plan, str) else Plan.from_dict(plan)


def build_server(router: Router, runs: Runs) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("skillweaver", instructions=INSTRUCTIONS, log_level=None)
    tools = Tools(router, runs)
    methods: list[Callable[..., Any]] = [tools.search, tools.plan, tools.check, tools.run, tools.status]
    for method in methods:
        server.add_tool(_explained(method), annotations=ToolAnnotations(read_only_hint=method != tools.run))
    return server


def _explained(method: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK hides the message of any error but its own."""

    @functools.wraps(method)
    def tool(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except SkillweaverError as error:
            raise ToolError(str(error)) from error

    return tool
