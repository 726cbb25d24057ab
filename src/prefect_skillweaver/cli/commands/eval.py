"""`skillweaver eval`"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from pydantic import ValidationError

from prefect_skillweaver.api import Router
from prefect_skillweaver.cli import output
from prefect_skillweaver.cli.activity import activity, progress
from prefect_skillweaver.cli.eval_view import show_results
from prefect_skillweaver.cli.options import NO_OPTIONS, LibraryOptions, pairs
from prefect_skillweaver.cli.routing import open_router
from prefect_skillweaver.errors import ConfigError, InputError
from prefect_skillweaver.evaluation.answers import read_answers
from prefect_skillweaver.evaluation.cases import Case
from prefect_skillweaver.evaluation.leaving_out import matching, transfers, without
from prefect_skillweaver.evaluation.methods import NAMES, method_for
from prefect_skillweaver.evaluation.reading import read_cases
from prefect_skillweaver.evaluation.trials import Result, Trial
from prefect_skillweaver.files import faults
from prefect_skillweaver.skills.library import Library

_PAPER = ("embedded", "direct", "react", "vanilla", "known-steps", "sad-1", "sad-2", "sad-3", "rerank")
_TRANSFERRED = ("vanilla", "sad-1")
_TABLES = ("router", "search", "llm")
_Count = Parameter(metavar="N", validator=validators.Number(gte=1))


def evaluate(
    cases: Path,
    /,
    *,
    misses: Annotated[int | None, _Count] = None,
    sample: Annotated[int | None, _Count] = None,
    methods: Annotated[
        list[str] | None,
        Parameter(name="--method", metavar="NAME", help=f"What to measure. Repeatable. The methods are {NAMES}."),
    ] = None,
    paper: bool = False,
    settings: Annotated[list[str] | None, Parameter(name="--set", metavar="TABLE.KEY=VALUE")] = None,
    left_out: Annotated[list[str] | None, Parameter(name="--without", metavar="PATTERN")] = None,
    answers: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    jobs: Annotated[int, _Count] = 8,
    seed: Annotated[int, Parameter(metavar="N")] = 0,
    options: LibraryOptions = NO_OPTIONS,
) -> int:
    """Measure routing on labelled requests. Calls no skill.

    Args:
        cases: A YAML list, or JSON lines, such as {query: "log of /srv/shop", steps: [git_log]}.
        misses: Show this many wrong answers, the worst first.
        sample: Use only this many cases, drawn at random.
        paper: Run the main experiments of the SkillWeaver paper. Needs [llm].
        settings: Change a setting of [router], [search] or [llm] for this run. Repeatable.
        left_out: Leave out a category, or a glob of skill ids. Repeatable.
        answers: Score this saved output of `plan --batch` or `search --batch`, and route nothing.
        jobs: How many requests a model is asked at once; by default 8.
        seed: For what is drawn at random; by default 0.
    """
    if answers and (methods or paper or settings or left_out):
        raise InputError("--answers routes nothing, so it takes no --method, --paper, --set or --without. Remove one.")
    with _with_settings(options.library(), settings) as library:
        router = open_router(library)
        labelled = read_cases(cases, library)
        if sample and sample < len(labelled):
            labelled = random.Random(seed).sample(labelled, sample)
        if answers:
            results = iter([Result.of(answers.name, labelled, read_answers(answers, labelled), library.skills)])
        else:
            labelled = without(matching(left_out or (), library.skills), labelled, library.skills)
            with activity("Preparing"):
                trials = _trials(router, labelled, methods or (), seed if paper else None)
            results = (_run(trial, library, jobs) for trial in trials)
        _report(results, misses or 0, as_json=options.json)
    return 0


def _with_settings(library: Library, given: list[str] | None) -> Library:
    changes: dict[str, dict[str, str]] = {}
    for name, value in pairs(given, "--set TABLE.KEY=VALUE").items():
        table, _, key = name.partition(".")
        if table not in _TABLES or not key:
            raise ConfigError(f"--set takes a key of {', '.join(_TABLES)}, not {name}. Write it as router.alpha=0.3.")
        changes.setdefault(table, {})[key] = value
    config = library.config
    for table, keys in changes.items():
        section = getattr(config, table)
        try:
            changed = section.model_validate(section.model_dump(exclude_unset=True) | keys)
        except ValidationError as cause:
            raise ConfigError(f"--set has a bad setting for {table}. {faults(cause)}. Correct or remove it.") from None
        config = config.model_copy(update={table: changed})
    return Library(*library.sources, config=config) if changes else library


def _trials(router: Router, cases: Sequence[Case], names: Sequence[str], paper_seed: int | None) -> list[Trial]:
    """All of them before any runs, so that a misspelt name does not end an hour's work."""
    names = list(dict.fromkeys([*(() if paper_seed is None else _PAPER), *names]))
    methods = [method_for(name, router) for name in names] or [method_for(None, router)]
    trials = [Trial(method, cases) for method in methods]
    if paper_seed is not None:
        for lacking, asked in transfers(cases, router.library.skills, paper_seed).items():
            trials += [Trial(method, asked, lacking) for method in methods if method.name in _TRANSFERRED]
    return trials


def _run(trial: Trial, library: Library, jobs: int) -> Result:
    with activity("Measuring"):
        return trial.run(library.skills, jobs, progress)


def _report(results: Iterator[Result], misses: int, *, as_json: bool) -> None:
    """What has been measured is shown even if a later method fails or is interrupted."""
    finished = []
    try:
        for result in results:
            finished.append(result)
            if as_json:
                output.emit(result.to_dict(misses))
    finally:
        if finished and not as_json:
            show_results(finished, misses)
