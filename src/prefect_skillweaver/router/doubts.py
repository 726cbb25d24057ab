"""Reasons not to call a plan ready that no score can overrule: words it ignores, and actions it mistakes."""

from collections.abc import Sequence

from prefect_skillweaver.router.bind import Call
from prefect_skillweaver.router.decompose import Clause
from prefect_skillweaver.router.meanings import Meanings
from prefect_skillweaver.router.slots import inputs, outputs
from prefect_skillweaver.router.words import LITERALS, Reading, comparison, spaced, stem, stems
from prefect_skillweaver.skills.model import Skill

_CONDITIONS = {"if", "unless", "until", "whenever", "otherwise", "except", "excluding", "not", "no", "only", "without"}
_CONDITIONS |= {"or", "<", ">", "<=", ">=", "!="}
_FILLERS = stems(
    """show tell give get see let know look display print find make take use put just now all any some up out there here
    data result results output thing called named titled again afterwards subsequently additionally thanks thank kindly
    help go ahead work one ones both same left right new current currently s where when many much each every per done
    once followed following parallel while meanwhile plus d ll m ve off inside onto based saying containing than own
    contents figures numbers"""
)
_PLAIN_VERBS = stems(
    """grab pull import start list read open load fetch check compute calculate create search add write save generate
    return produce build export visualise visualize run"""
)
_LATEST = {"last", "latest", "most", "recent", "newest"}
_DESTROYS = stems("delete remove erase drop destroy purge wipe discard cancel clear truncate forget terminate kill")
_SYNONYM = 0.6


def ignored_words(reading: Reading, clause: Clause, calls: Sequence[Call], meanings: Meanings) -> list[str]:
    """The words of a clause that neither fill a parameter nor describe a skill of the plan."""
    used = {at for call in calls for option in call.arguments.values() for at in option.span}
    own = [call.skill for call in calls if call.clause is clause]
    summary = " ".join(f"{skill.source} {skill.name} {skill.description[:600]}" for skill in own)
    slots = [slot for skill in own for slot in (*inputs(skill), *outputs(skill))]
    names = " ".join(f"{slot.name} {slot.schema.get('default') or ''}" for slot in slots)
    # Examples in a description are values, and a value that is said must be bound.
    explained = " ".join(slot.description.split("such as")[0].split("e.g")[0][:200] for slot in slots)
    earlier = " ".join(f"{call.skill.name} {call.skill.description[:60]}" for call in calls)
    described = stems(summary.split("such as")[0])
    known = described | stems(f"{names} {explained} {earlier}") | _FILLERS
    known |= {root for at in used for root in stems(reading.lower(at))}
    unbound = [slot for c in calls if c.clause is clause for slot in inputs(c.skill) if slot.name not in c.arguments]
    examples = {example for slot in unbound for example in slot.examples} - known
    values = {reading.lower(at) for at in used} | {str(slot.schema.get("default")).lower() for slot in slots}
    ignored, unknown = [], []
    for at in clause.span:
        word = reading.words[at]
        counted = any(near in used and reading.words[near].kind == "number" for near in range(at - 2, at + 3))
        if at in used or word.lower in values or (counted and word.lower in _LATEST):
            continue
        if comparison(word.lower) and word.lower not in _CONDITIONS:
            is_place = at + 1 in used and reading.words[at + 1].kind == "path"
            ignored += [at] * (not is_place and not _is_described(word.lower, described))
        elif word.lower == "out" and at > clause.head and reading.lower(clause.head) in ("leave", "filter"):
            ignored += [at] * (not _is_described("exclude", described))
        elif word.lower in _CONDITIONS:
            negating = word.lower in ("not", "no", "without", "or", "if")
            ignored += [at] * (negating or stem(word.lower) not in described)
        elif word.kind in LITERALS or (at > clause.head and stem(word.lower) in examples):
            ignored.append(at)
        elif word.is_content and at > clause.head and not stems(word.lower) <= known:
            (ignored if word.kind == "name" else unknown).append(at)
    # With no value to bear it out, a skill rests on the verb alone. `mistakes_action` judges verbs that destroy.
    if not used & set(clause.span) and not stems(reading.lower(clause.head)) <= known | _PLAIN_VERBS | _DESTROYS:
        unknown += [clause.head] * (clause.head not in ignored)
    if unknown:
        vocabulary = meanings.of(list(dict.fromkeys(spaced(f"{names} {summary}").split()))[:60] or [summary])
        likeness = (meanings.of([reading.lower(at) for at in unknown]) @ vocabulary.T).max(axis=1)
        ignored += [at for at, alike in zip(unknown, likeness, strict=True) if alike < _SYNONYM]
    return [reading.words[at].text for at in sorted(ignored)]


def _is_described(word: str, described: frozenset[str]) -> bool:
    """Whether a skill does by itself what a word such as "exclude" asks."""
    return stem(word) in described or (comparison(word) == "not" and bool(described & _DESTROYS))


def opening(skill: Skill) -> frozenset[str]:
    """The words in which a skill says what it does: its name, and the start of its description."""
    return stems(" ".join([skill.name, *skill.description.split()[:6]]))


def mistakes_action(reading: Reading, clause: Clause, skill: Skill, rivals: Sequence[Skill]) -> bool:
    """Whether the clause's verb is another skill's, or only one of the clause and the skill destroys something."""
    verb = stems(reading.lower(clause.head)) - _FILLERS - _PLAIN_VERBS - stems(f"{skill.name} {skill.description}")
    if any(verb & opening(rival) for rival in rivals):
        return True
    if stem(reading.lower(clause.head)) in _DESTROYS:
        return not _DESTROYS & stems(f"{skill.name} {skill.description[:100]}")
    return bool(_DESTROYS & stems(skill.name)) and not _DESTROYS & stems(reading.gist(clause.span))
