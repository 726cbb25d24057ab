"""From a draft to an answer: the plan, its status, and in words what is doubtful about each part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from prefect_skillweaver.router.assemble import Assembly
from prefect_skillweaver.router.clauses import wording
from prefect_skillweaver.router.decompose import CUT
from prefect_skillweaver.router.doubts import broken_bans, hard_doubts
from prefect_skillweaver.router.draft import FITS, Draft
from prefect_skillweaver.router.judge import Choice, spare_words
from prefect_skillweaver.router.network import Network
from prefect_skillweaver.router.routing import Routing, Status, Subtask
from prefect_skillweaver.router.words import spaced
from prefect_skillweaver.values import shorten

SURE_OF_SKILLS, SURE_OF_VALUES = 0.78, 0.68
"""What `ready` takes: the chance that every skill of the plan is right, and then that an average argument is."""
SURE_OF_FEW_WORDS, FEW_WORDS = 0.68, 30
"""A short request has less room to hide a step in, and so takes a lower chance."""
_CLEAR, _SURE_STEP, _CANDIDATES, _PER_CATEGORY = 0.6, 0.8, 10, 3
_NO_SKILL = "No skill fits it. Reword it, or add a skill that does it."


def answer(draft: Draft, network: Network) -> Routing:
    reading, calls = draft.mentions.reading, draft.calls
    assembly = Assembly(reading, calls) if calls else None
    used = {at for call in calls for at in call.used}
    subtasks, first = [], 0
    for position, choice in enumerate(draft.choices):
        part = Subtask(wording(reading, choice.clause), _candidates(choice), doubt=_NO_SKILL)
        if assembly and choice.chance >= FITS:
            reasons = list(hard_doubts(draft, position, used))
            reasons += broken_bans(draft, calls, used) if position == len(draft.choices) - 1 else ()
            stated = first + sum(call.implied for call in choice.calls)
            part = replace(part, step=assembly.plan.steps[stated].id, doubt=" ".join(reasons) or None)
            first += len(choice.calls)
        subtasks.append(part)
    if assembly is None:
        return Routing(reading.request, "no_skill", tuple(subtasks), None)
    status: Status = "no_skill"
    lacks_values = any("default" not in schema for schema in assembly.plan.parameters.values())
    if all(part.step for part in subtasks):
        skills, everything = draft.chances(network)
        count = max(2, sum(len(call.arguments) for call in calls))
        is_guess = skills < (SURE_OF_FEW_WORDS if len(reading.words) <= FEW_WORDS else SURE_OF_SKILLS)
        if is_guess or (everything < skills * SURE_OF_VALUES**count and not lacks_values):
            subtasks = _blamed(draft, assembly, subtasks, of_skills=is_guess)
        status = "unsure" if any(part.doubt for part in subtasks) else "needs_input" if lacks_values else "ready"
    plan = assembly.plan.model_copy(update={"status": "unsure"} if status in ("unsure", "no_skill") else {})
    return Routing(reading.request, status, tuple(subtasks), plan)


def _candidates(choice: Choice) -> tuple[str, ...]:
    """The chosen skill, then its rivals. Skills known only by a category make room for other categories."""
    ranked = list(dict.fromkeys([choice.calls[-1].skill, *choice.ranking]))
    seen: Counter[str | None] = Counter()
    crowded = []
    for skill in ranked:
        seen[skill.category] += not skill.parameters and skill.category not in (None, skill.source)
        crowded.append(seen[skill.category] > _PER_CATEGORY)
    return tuple(skill.id for _, skill in sorted(zip(crowded, ranked, strict=True), key=lambda p: p[0]))[:_CANDIDATES]


def _blamed(draft: Draft, assembly: Assembly, subtasks: Sequence[Subtask], *, of_skills: bool) -> list[Subtask]:
    """Lay a plan's low chance on the parts that cause it, so that a person knows what to correct."""
    blamed, first = [], 0
    for position, (part, choice) in enumerate(zip(subtasks, draft.choices, strict=True)):
        reasons = [part.doubt] if part.doubt else []
        unclear: dict[str, str | None] = {}
        if of_skills and position not in draft.pinned and choice.chance < _SURE_STEP:
            reasons.append(f"{choice.calls[-1].skill.id} is only a guess.")
        reasons += _near_cuts(draft, choice) if of_skills else []
        for step, call in enumerate(choice.calls, first):
            unclear |= {
                key: assembly.names.get((step, key)) for key, chance in call.certainty.items() if chance < _CLEAR
            }
        names = tuple(name for name in unclear.values() if name) if not reasons and all(unclear.values()) else ()
        reasons += [f"The request does not make its {spaced(key)} clear." for key in unclear]
        blamed.append(replace(part, doubt=" ".join(reasons) or None, unclear=names))
        first += len(choice.calls)
    open_parts = [at for at in range(len(blamed)) if at not in draft.pinned]
    if open_parts and not any(part.doubt for part in blamed):
        weakest = min(open_parts, key=lambda at: draft.choices[at].chances[draft.choices[at].best, int(not of_skills)])
        # Once a person has pinned the doubtful parts, a low chance that rests on no other part is theirs to take.
        if not draft.pinned or draft.choices[weakest].chance < _SURE_STEP:
            blamed[weakest] = replace(blamed[weakest], doubt=_vague_doubt(draft, draft.choices[weakest]))
    return blamed


def _near_cuts(draft: Draft, choice: Choice) -> list[str]:
    inside = [piece for piece, chance in draft.parts.cuts if 0.25 < chance <= CUT and piece.head in choice.clause.span]
    return [f'"{shorten(wording(draft.mentions.reading, piece), 80)}" may be a step of its own.' for piece in inside]


def _vague_doubt(draft: Draft, choice: Choice) -> str:
    spare = spare_words(draft.mentions, choice.clause, choice.calls)
    odd = " ".join(draft.mentions.reading.words[at].text for at, alike in spare.items() if alike < 0.5)
    return f"{choice.calls[-1].skill.id} may not do all of it" + (
        f': nothing stands for "{shorten(odd, 80)}".' if odd else "."
    )
