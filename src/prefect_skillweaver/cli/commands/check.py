"""`skillweaver check`"""

from dataclasses import asdict
from pathlib import Path

from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions
from prefect_skillweaver.errors import PlanError
from prefect_skillweaver.plan import checker
from prefect_skillweaver.plan.model import Plan

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold blue"}


def check(file: Path, /, *, options: LibraryOptions = NO_OPTIONS) -> int:
    """Find everything that is wrong with a plan file. Calls no skill.

    Args:
        file: The plan, in YAML or JSON.
    """
    plan = Plan.load(file)
    with options.library() as library, activity("Checking"):
        findings = checker.check(plan, library)
    errors = sum(finding.severity == "error" for finding in findings)
    if options.json:
        output.emit({"ok": not errors, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            place = f"step {finding.step}: " if finding.step else ""
            output.say((f"{finding.severity:9}", _STYLES[finding.severity]), (place, "bold"), finding.message)
            output.say((f"{'':9}{finding.fix}\n", "dim"))
        if errors:
            output.say(("✗ ", "red"), f"{file} cannot run: {output.count(errors, 'error')}.")
        else:
            output.say(("✓ ", "green"), f"{file} can run: {output.count(len(plan.steps), 'step')}, no errors.")
    return PlanError.exit_status if errors else 0
