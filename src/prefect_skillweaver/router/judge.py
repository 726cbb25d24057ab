"""The evidence from which the planner learns how likely a bound step, and a whole plan, is to be right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prefect_skillweaver.router.calls import Call
from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.decompose import CUT, Decomposition
from prefect_skillweaver.router.lexicon import acts, bag, likeness
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.mentions import Mentions
from prefect_skillweaver.router.network import Array, Rows
from prefect_skillweaver.router.retrieve import Ranking, Shortlist
from prefect_skillweaver.router.slots import inputs
from prefect_skillweaver.router.words import LITERALS, stem
from prefect_skillweaver.skills.model import Skill

_EXPLAINED, _COMPARED = 0.6, 27


@dataclass(frozen=True)
class Choice:
    """The skills that were tried for a clause, each bound, and how each was judged."""

    clause: Clause
    ranking: Ranking
    tried: list[list[Call]]
    rows: Rows
    chances: Array
    """For each, the chance that its skills are right, and that its arguments are too."""

    @property
    def best(self) -> int:
        return int(self.chances[:, 0].argmax())

    @property
    def calls(self) -> list[Call]:
        return self.tried[self.best]

    @property
    def chance(self) -> float:
        return float(self.chances[self.best, 0])


def spare_words(mentions: Mentions, clause: Clause, calls: Sequence[Call]) -> dict[int, float]:
    """The words of a clause that fill no parameter, each with how nearly a word of the calls' skills explains it."""
    used = {at for call in calls for at in call.used}
    spare = [at for at in clause.span if at not in used and mentions.reading.words[at].is_content]
    bags = [one for skill in dict.fromkeys(call.skill for call in calls) for one in profile(skill).bags]
    return dict(zip(spare, likeness(mentions.static[spare], bags).max(axis=1).tolist(), strict=True))


def _leftovers(mentions: Mentions, spare: Mapping[int, float]) -> list[float]:
    words, odd = mentions.reading.words, [at for at, alike in spare.items() if alike < _EXPLAINED]
    valued = [float(mentions.valued[at]) for at in spare]
    return [
        *(np.log1p(sum(valued)), max(valued, default=0), max((mentions.valued[at] for at in odd), default=0)),
        *(np.log1p(sum(words[at].kind in kinds for at in spare)) for kinds in (LITERALS, ("name",), ("number",))),
        *(np.log1p(mentions.weights[odd].sum()), len(odd) / (len(spare) or 1), bool(odd)),
    ]


def _binding(clause: Clause, calls: Sequence[Call]) -> list[float]:
    options = [option for call in calls for option in call.arguments.values()]
    doubts = [np.log(max(chance, 0.01)) for call in calls for chance in call.certainty.values()]
    filled = [call.certainty.get(key, 1.0) for call in calls for key in call.arguments]
    worded = [option for option in options if option.source == "words"]
    own, slots = sum(option.span.start in clause.span for option in worded), len(inputs(calls[-1].skill))
    counts = [own, len(worded) - own, sum(option.step is not None for option in options), slots]
    counts += [sum(len(call.missing) for call in calls), sum(call.implied for call in calls), len(calls) - 1]
    counts += [sum(option.source in ("choice", "flag") and not option.span for option in options)]
    return [
        *np.log1p(counts),
        *(max(sum(doubts), -6), min(doubts, default=0), min(filled, default=1), sum(filled) / (len(filled) or 1)),
        len(calls[-1].arguments) / (slots or 1),
    ]


def _unheeded(mentions: Mentions, clause: Clause, call: Call, spare: Mapping[int, float]) -> list[float]:
    """Whether spare words name a parameter or a choice that was left unset, and how the verb agrees with the skill."""
    own, head = profile(call.skill), mentions.reading.lower(clause.head)
    unset = [slot for slot in inputs(call.skill) if slot.key not in call.arguments]
    hints = bag(" ".join(f"{slot.name} {' '.join(map(str, slot.choices[:12]))}" for slot in unset))
    alike = likeness(mentions.static[list(spare)], [hints, own.name, own.summary])
    verb = likeness(bag(head).vectors, [own.actions, own.summary])[0]
    named = (alike[:, 0] - alike[:, 1:].max(axis=1)).max(initial=0)
    return [named, *verb, acts(head), bag(head).weights[0], clause.head in spare]


def step_rows(
    mentions: Mentions,
    clause: Clause,
    shortlist: Shortlist,
    ranking: Ranking,
    scores: Mapping[Skill, float],
    tried: Sequence[Sequence[Call]],
    earlier: Sequence[Call],
) -> Rows:
    """A row for each skill that was tried: how it was ranked, how well it bound, and what it left unused."""
    reading, none, lines, labels = mentions.reading, max(1e-4, 1 - sum(ranking.values())), [], []
    total = np.logaddexp.reduce([2 * score for score in scores.values()])
    for calls in tried:
        skill, spare = calls[-1].skill, spare_words(mentions, clause, calls)
        chance = ranking[skill]
        rival = max((other for one, other in ranking.items() if one is not skill), default=1e-4)
        ranked = [chance, np.log(chance + 1e-3), np.log(chance + 1e-3) - np.log(rival + 1e-3)]
        ranked += [np.exp(2 * scores[skill] - total), max(-6, 2 * scores[skill] - np.log(chance))]
        listed = shortlist.skills.index(skill) if skill in shortlist.skills else -1
        twice = [call for call in earlier[-8:] if call.skill is skill]
        lines.append([
            *ranked, *_binding(clause, calls), *_leftovers(mentions, spare),
            none, np.log(none), len(tried), bool(twice), bool(earlier), np.log1p(min(len(reading.words), 150)),
            any(call.arguments == calls[-1].arguments for call in twice), bool(skill.parameters),
            spare.get(clause.head, 1.0), shortlist.rows.numbers[-1, 1], *shortlist.rows.numbers[listed, 2:44],
            *_unheeded(mentions, clause, calls[-1], spare),
        ])  # fmt: skip
        odd = [at for at, alike in spare.items() if alike < _EXPLAINED][:8]
        roots = {at: stem(reading.lower(at)) for at in odd}
        labels.append([f"{'verb' if at == clause.head else 'spare'} {root}" for at, root in roots.items()])
        labels[-1] += [f"{root} with {skill.name}" for root in roots.values()]
    numbers = np.array(lines, np.float32)
    compared = numbers[:, :_COMPARED]
    return Rows.of(np.hstack([numbers, compared - compared.mean(axis=0)]), labels)


def _orphans(mentions: Mentions, parts: Decomposition, choices: Sequence[Choice]) -> list[float]:
    """How strongly pieces that were not cut off ask for a skill that the plan lacks."""
    planned, heads = {call.skill for c in choices for call in c.calls}, {choice.clause.head for choice in choices}
    wanted = [
        (max((chance for skill, chance in ranking.items() if skill not in planned), default=0), piece)
        for piece, ranking in parts.rankings
    ]
    orders = [(chance, acts(mentions.reading.lower(piece.head))) for chance, piece in wanted if piece.head not in heads]
    return [
        max((chance for chance, _ in wanted), default=0),
        *(max(column, default=0) for column in ([c for c, _ in orders], [a for _, a in orders])),
        max((chance * order for chance, order in orders), default=0),
    ]


def plan_row(mentions: Mentions, parts: Decomposition, choices: Sequence[Choice]) -> Rows:
    """How sure each step and each cut is, and what the plan as a whole leaves unused."""
    used = {at for choice in choices for call in choice.calls for at in call.used}
    spares = [spare_words(mentions, choice.clause, choice.calls) for choice in choices]
    unused = {at: alike for spare in spares for at, alike in spare.items() if at not in used}
    steps = np.log([choice.chances[choice.best] for choice in choices])
    cuts = [chance for _, chance in parts.cuts]
    made, passed = [np.log(c) for c in cuts if c > CUT], [np.log(1 - c) for c in cuts if c <= CUT]
    skills, calls = [choice.calls[-1].skill for choice in choices], [call for c in choices for call in c.calls]
    numbers = [
        *(*np.maximum(steps.sum(axis=0), -8), *steps.min(axis=0), *np.exp(steps.sum(axis=0))),
        *(max(sum(made), -4), max(sum(passed), -4), min(made, default=0), min(passed, default=0)),
        *np.log1p([min(len(choices), 8), min(len(cuts), 20), min(len(mentions.reading.words), 150)]),
        np.log1p(min(max(len(choice.clause.span) for choice in choices), 100)),
        *(len(set(skills)) < len(skills), bool(parts.forbidden), any(len(choice.calls) > 1 for choice in choices)),
        *np.minimum(_leftovers(mentions, unused), 4),
        *_orphans(mentions, parts, choices),
        *(
            max(call.look_up for call in calls),
            any(call.implied for call in calls),
            any(call.missing for call in calls),
        ),
        sum(any(option.step is not None for option in call.arguments.values()) for call in calls) / len(calls),
        min(acts(mentions.reading.lower(choice.clause.head)) for choice in choices),
    ]
    return Rows.of([numbers], [[]])
