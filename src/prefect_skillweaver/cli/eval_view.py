"""The results of `eval`, for a person."""

from collections.abc import Sequence
from itertools import groupby

from rich.table import Table
from rich.text import Text

from prefect_skillweaver.cli import output
from prefect_skillweaver.evaluation.metrics import MEANINGS
from prefect_skillweaver.evaluation.misses import Kind, Miss
from prefect_skillweaver.evaluation.trials import Result
from prefect_skillweaver.values import shorten

# Side by side there is room for a few metrics. The headers are short so that a row fits 80 columns.
_COMPARED = {
    "solved": "solved",
    "declined": "declined",
    "da": "da",
    "skill_recall@1": "skill@1",
    "skill_recall@10": "skill@10",
    "chain_exact": "chain",
    "catr@1": "catr@1",
    "catr@10": "catr@10",
    "chain_cat": "chain_cat",
    "recall@10": "recall@10",
}


def show_results(results: Sequence[Result], misses: int) -> None:
    if len(results) == 1:
        _show_one(results[0])
    else:
        for lacking, group in groupby(results, key=lambda result: result.without):
            if lacking:
                output.say("\n", (f"Without {lacking}", "bold"))
            output.stdout.print(_comparison(list(group)))
        output.say(("Percentages, and the model's tokens a request. --json has every metric.", "dim"))
    for result in results:
        name = f"{result.name} without {result.without}" if result.without else result.name
        if result.errors:
            cause = next(miss.faults[0] for miss in result.misses if miss.kind is Kind.ERROR)
            output.warn(f"{name}: {output.count(result.errors, 'request')} had no answer and counted as wrong. {cause}")
        if misses and result.misses:
            shown = result.misses[:misses]
            output.say("\n", (f"{name}: the worst {len(shown):,} of {len(result.misses):,} missed", "bold"))
            for miss in shown:
                _show_miss(miss)
    if not misses and any(result.misses for result in results):
        output.say(("--misses 10 shows the worst answers.", "dim"))


def _show_one(result: Result) -> None:
    output.say((result.name, "bold"), f", {output.count(result.requests, 'request')}")
    rows = []
    for name, score in result.scores.items():
        meaning = MEANINGS.get(name, "of this subset: solved or declined")
        cells = (name, (f"{score.percent:.1f}", "bold"), f"{score.count:,}", (meaning, "dim"))
        rows.append([output.text(cell) for cell in cells])
    output.stdout.print(_right_aligned(output.table(("metric", "%", "cases", ""), rows), 3))
    tokens = result.tokens
    if "prompt" in tokens:
        used = f"{tokens['prompt']:,} prompt and {tokens['completion']:,} completion tokens"
    else:
        used = f"about {tokens.get('shortlist', 0):,} tokens of shortlisted skills"
    if tokens:
        output.say(f"A request takes {used}; every skill would take about {tokens['every_skill']:,}.")


def _comparison(results: Sequence[Result]) -> Table:
    metrics = [name for name in _COMPARED if any(name in result.scores for result in results)]

    def row(result: Result) -> list[Text]:
        scores = [f"{result.scores[name].percent:.1f}" if name in result.scores else "-" for name in metrics]
        tokens = result.tokens.get("prompt", 0) + result.tokens.get("completion", 0)
        return [output.text(cell) for cell in (result.name, f"{result.requests:,}", *scores, f"{tokens:,}")]

    headers = ["method", "cases", *(_COMPARED[name] for name in metrics), "tokens"]
    return _right_aligned(output.table(headers, map(row, results)), len(headers))


def _right_aligned(table: Table, stop: int) -> Table:
    for column in table.columns[1:stop]:
        column.justify, column.no_wrap = "right", True
    return table


def _show_miss(miss: Miss) -> None:
    is_ready = miss.kind in (Kind.WRONG_WRITE, Kind.WRONG_READ)
    status = f" ({miss.status})" if miss.status and not is_ready else ""
    output.say("\n", (miss.case.id, "cyan"), "  ", (miss.kind.value, "red" if is_ready else "yellow"), (status, "dim"))
    output.say("  ", (shorten(miss.case.query), "bold"))
    for fault in miss.faults:
        output.say(f"  {fault}")
