"""The metrics, each over the cases whose labels can judge it. docs/evaluation.md defines them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean

from prefect_skillweaver.evaluation.answers import Answer
from prefect_skillweaver.evaluation.calls import ABSENT, Call, family, has_link, likeness
from prefect_skillweaver.evaluation.cases import Case, Label
from prefect_skillweaver.skills.model import Skill

MEANINGS = {
    "solved": "of servable requests: ready and wholly right",
    "declined": "of unservable requests: not ready",
    "ready": "of servable requests: ready",
    "ready_skills_right": "of ready plans: the right skills",
    "ready_wholly_right": "of ready plans: every argument right too",
    "selection": "F1 of the skills",
    "order": "F1 of adjacent pairs of skills",
    "parameters": "F1 of the arguments; part credit for text",
    "parameters_exact": "F1 of the arguments",
    "nested": "F1 of the references to earlier results",
    "average": "of selection, order, parameters and nested",
    "da": "the right number of sub-tasks",
    "da_within_1": "the number of sub-tasks off by at most one",
    "skill_recall@1": "steps whose skill is their sub-task's first",
    "skill_recall@10": "steps whose skill is in their sub-task's ten",
    "chain_exact": "every sub-task has its step's skill first",
    "catr@1": "steps whose category is that of the first skill",
    "catr@10": "steps whose category is among the ten skills",
    "chain_cat": "every sub-task has its step's category first",
    "recall@10": "steps whose skill is in the search's top ten",
    "context_saved": "against showing a model every skill",
}
_AVERAGED = ("selection", "order", "parameters", "nested")


@dataclass(frozen=True)
class Score:
    share: float
    count: int
    """The requests that it rests on."""

    @property
    def percent(self) -> float:
        return round(100.0 * self.share, 1)


def score(cases: Sequence[Case], answers: Sequence[Answer], skills: Mapping[str, Skill]) -> dict[str, Score]:
    """Every metric that these labels and this kind of answer allow. An error counts as a wrong answer."""
    searched = any(answer.ranking is not None for answer in answers)
    planned = any(answer.status for answer in answers)
    marks: defaultdict[str, list[float]] = defaultdict(list)
    tallies: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for case, answer in zip(cases, answers, strict=True):
        for name, mark in _search_marks(case, answer) if searched else _subtask_marks(case, answer, skills):
            marks[name].append(mark)
        if planned and case.has_skills:
            for name, mark in _decision_marks(case, answer):
                marks[name].append(mark)
            for name, hits, size in _plan_tallies(case, answer.calls) if case.steps else ():
                tallies[name] += [(hits, size)] if size else []
    scores = {name: Score(mean(values), len(values)) for name, values in marks.items()}
    scores |= {name: _micro_f1(values) for name, values in tallies.items() if values}
    if scores.keys() >= set(_AVERAGED):
        scores["average"] = Score(mean(scores[name].share for name in _AVERAGED), scores["selection"].count)
    return {name: scores[name] for name in [*MEANINGS, *sorted(scores)] if name in scores}


def _micro_f1(tallies: Sequence[tuple[float, int]]) -> Score:
    return Score(2 * sum(hits for hits, _ in tallies) / sum(size for _, size in tallies), len(tallies))


def _search_marks(case: Case, answer: Answer) -> Iterator[tuple[str, float]]:
    if case.steps and case.has_skills:
        yield "recall@10", mean(step.is_found_in((answer.ranking or ())[:10]) for step in case.steps)


def _subtask_marks(case: Case, answer: Answer, skills: Mapping[str, Skill]) -> Iterator[tuple[str, float]]:
    if not case.steps:
        return
    surplus = len(answer.subtasks) - len(case.steps)
    yield "da", surplus == 0
    yield "da_within_1", abs(surplus) <= 1
    for applies, by_category, recall, chain in (
        (case.has_skills, False, "skill_recall", "chain_exact"),
        (case.has_categories, True, "catr", "chain_cat"),
    ):
        if applies:
            first, tenth = (found(case, answer, skills, depth, by_category=by_category) for depth in (1, 10))
            yield f"{recall}@1", sum(first) / len(first)
            yield f"{recall}@10", sum(tenth) / len(tenth)
            yield chain, surplus == 0 and all(first)


def found(case: Case, answer: Answer, skills: Mapping[str, Skill], depth: int, *, by_category: bool) -> list[bool]:
    """For each step, whether the sub-task in the same position has it among its first skills."""

    def holds(step: Label, shortlist: Sequence[str]) -> bool:
        if by_category:
            return any(name in skills and skills[name].category == step.category for name in shortlist)
        return step.is_found_in(shortlist) or any(step.names(family(name)) for name in shortlist)

    results = [holds(step, part.candidates[:depth]) for step, part in zip(case.steps, answer.subtasks, strict=False)]
    return results + [False] * (len(case.steps) - len(results))


def _decision_marks(case: Case, answer: Answer) -> Iterator[tuple[str, float]]:
    """What happens to someone who runs whatever is ready."""
    right, ready = is_right(case, answer), answer.status == "ready"
    yield "solved" if case.steps else "declined", right
    if case.subset is not None:
        yield f"accuracy.{case.subset}", right
    if case.steps:
        yield "ready", ready
    if ready:
        planned = [call.skill for call in answer.calls]
        yield "ready_skills_right", Counter(_wanted_skills(case, planned)) == Counter(planned)
        yield "ready_wholly_right", right


def is_right(case: Case, answer: Answer) -> bool:
    if not case.steps:
        return answer.status not in ("ready", None)
    return answer.status == "ready" and not any(unmatched(case, answer.calls))


def unmatched(case: Case, calls: Sequence[Call]) -> tuple[list[Label], list[Call]]:
    """The labels that no call meets, and the calls that meet no label."""
    missed, spare = [], list(calls)
    # Strict labels choose first, or a lenient one could take the only call that meets them.
    for step in sorted(case.steps, key=lambda step: (step.arguments is None, len(step.skills))):
        if call := next((call for call in spare if step.names(call.skill) and not step.wrong_arguments(call)), None):
            spare.remove(call)
        else:
            missed.append(step)
    return missed, spare


def _wanted_skills(case: Case, planned: Sequence[str]) -> list[str]:
    """Each step's skill. Of several that are right, it is the one that the plan took."""
    spare, wanted = Counter(planned), {}
    for position, step in sorted(enumerate(case.steps), key=lambda entry: len(entry[1].skills)):
        wanted[position] = max(map(family, step.skills), key=lambda name: spare[name] > 0)
        spare[wanted[position]] -= 1
    return [wanted[position] for position in range(len(case.steps))]


def _plan_tallies(case: Case, calls: Sequence[Call]) -> Iterator[tuple[str, float, int]]:
    """For each F1: the credit earned, and the items wanted and given together."""
    planned = [call.skill for call in calls]
    wanted = _wanted_skills(case, planned)
    yield "selection", *_overlap(wanted, planned)
    yield "order", *_overlap(pairwise(wanted), pairwise(planned))
    if any(step.arguments is None for step in case.steps):
        return
    labelled = [Call(skill, step.arguments or {}) for skill, step in zip(wanted, case.steps, strict=True)]
    values = [value for call in (*labelled, *calls) for value in call.arguments.values()]
    pairs = [pair for label, call in _paired(labelled, calls) for pair in _values(label, call)]
    yield "parameters", sum(likeness(*pair) for pair in pairs), len(values)
    yield "parameters_exact", sum(want == got for want, got in pairs), len(values)
    yield "nested", sum(want == got for want, got in pairs if has_link(want)), sum(map(has_link, values))


def _overlap(wanted: Iterable[Hashable], given: Iterable[Hashable]) -> tuple[int, int]:
    first, second = Counter(wanted), Counter(given)
    return (first & second).total(), first.total() + second.total()


def _values(label: Call, call: Call) -> list[tuple[object, object]]:
    return [(value, call.arguments.get(name, ABSENT)) for name, value in label.arguments.items()]


def _paired(labelled: Sequence[Call], calls: Sequence[Call]) -> Iterator[tuple[Call, Call]]:
    """Each call in turn takes the most similar of the labels of its skill that are left."""
    left = list(labelled)
    for call in calls:
        rivals = [label for label in left if label.skill == call.skill]
        if credits := [sum(likeness(*pair) for pair in _values(label, call)) for label in rivals]:
            best = rivals[credits.index(max(credits))]
            left.remove(best)
            yield best, call
