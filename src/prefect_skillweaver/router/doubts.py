"""Reasons not to call a plan ready that no score can overrule."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from prefect_skillweaver.router.calls import Call
from prefect_skillweaver.router.clauses import Clause, wording
from prefect_skillweaver.router.draft import Draft
from prefect_skillweaver.router.judge import Choice
from prefect_skillweaver.router.matching import profile
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.router.words import Reading, comparison, stem, stems
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.values import shorten

_DESTROYS = stems(
    """delete remove erase drop destroy purge wipe discard cancel clear truncate forget terminate kill rm rid trash
    unlink prune revoke"""
)
_OPERATION_WORDS = """copy/cp/duplicate/clone move/mv/rename/relocate append prepend push merge/land rebase
revert/undo/reset/unstage amend stash cherry tag/label sync/synchronize/update archive zip/compress/gzip unzip
encrypt decrypt restore upload stop/pause restart/reboot fax text/sms email/mail/send translate chmod symlink mount
lock unlock pin star suspend/ban disable/toggle enable/toggle transfer backup"""
_OPERATIONS = [frozenset(map(stem, group.split("/"))) for group in _OPERATION_WORDS.split()]
"""Verbs that mean one particular thing, with their synonyms. No skill stands in for one merely by being close."""
_BOUNDS = {"above", "below", "greater", "exceeding"}
_LIMITS = {"unless", "until", "whenever", "otherwise", "except", "excluding", "only", "not", "else", "older", "newer"}
_ASKS_WHETHER = stems("check see know tell determine verify find out ask wonder confirm me identify test assess")
_STEPS_TO_SKIP = _DESTROYS | stems("commit push merge save send move switch check")
_EACH = stems("each every all one details")
_ADDRESSES = {"quoted", "sql", "url", "email", "path", "date", "relative", "time"}


def hard_doubts(draft: Draft, position: int, used: set[int]) -> Iterator[str]:
    """What stands against one clause's step. `used` holds the words that any step of the plan makes use of."""
    reading, choice = draft.mentions.reading, draft.choices[position]
    clause, skill = choice.clause, choice.calls[-1].skill
    if position not in draft.pinned:
        if any(_is_foreign(reading.words[at].text) for at in clause.span if at not in used):
            yield "The planner reads only English, so this skill was found by its words alone."
        if (twins := draft.retrieval.twins(skill)) and not draft.retrieval.singles_out(clause, skill):
            yield f"It could be {skill.id} or {twins[0].id}. Name the one that you mean."
        if _mistakes_action(reading, clause, skill, used):
            yield f'{skill.id} may not do what "{reading.lower(clause.head)}" asks.'
    for call in choice.calls:
        for slot in inputs(call.skill):
            if (option := call.arguments.get(slot.key)) and not _is_within_limits(option.value, slot):
                yield f"{shorten(repr(option.value), 60)} is outside what its {slot.title} allows."
    if ignored := [
        at for at in (*clause.condition, *clause.span) if at not in used and _matters(reading, choice, at, used)
    ]:
        yield f'The plan makes no use of "{shorten(" ".join(reading.words[at].text for at in ignored), 80)}".'


def _is_within_limits(value: object, slot: Slot) -> bool:
    limits = {
        key: limit for key, limit in slot.schema.items() if key.startswith(("min", "max", "exclusiveM", "pattern"))
    }
    if not limits or value is None or isinstance(value, dict):
        return True
    from jsonschema import Draft202012Validator

    return bool(Draft202012Validator(limits).is_valid(value))


def _is_foreign(text: str) -> bool:
    """Whether it is in a script that the encoder was not trained on. A lone letter, such as π, is a symbol."""
    return sum(c.isalpha() and not unicodedata.name(c, "").startswith("LATIN") for c in text) > 1


def _mistakes_action(reading: Reading, clause: Clause, skill: Skill, used: set[int]) -> bool:
    """Whether the clause names an operation that the skill does not, or only one of the two destroys something."""
    verb = stem(reading.lower(clause.head))
    if clause.head not in used and (synonyms := next((group for group in _OPERATIONS if verb in group), None)):
        own = {root for one in profile(skill).bags for root in one.stems}
        # "Move to the main branch" goes somewhere, and moves nothing.
        return synonyms.isdisjoint(own) and reading.lower(clause.head + 1) not in ("to", "onto")
    if verb in _DESTROYS:
        return not _DESTROYS & stems(f"{skill.name} {skill.description[:100]}")
    said = stems(" ".join(reading.lower(at) for at in clause.span if at not in used))
    return bool(_DESTROYS & stems(skill.name)) and not _DESTROYS & said


def _matters(reading: Reading, choice: Choice, at: int, used: set[int]) -> bool:
    """Whether an unused word is a condition, a limit or an address, which no plan may pass over."""
    word, skill = reading.words[at], choice.calls[-1].skill
    if at in choice.clause.condition:
        return word.kind != "mark"
    if word.kind in _ADDRESSES:
        defaults = {str(slot.schema.get("default")).lower() for call in choice.calls for slot in inputs(call.skill)}
        values = " ".join(str(option.value) for call in choice.calls for option in call.arguments.values()).lower()
        text = word.lower.strip("'\"")
        is_prose = word.kind == "path" and word.text[0].isalpha() and "." not in word.text
        if is_prose and reading.words[at - 1].kind == "number":
            return False  # A unit, such as km/h.
        is_loose = is_prose or word.kind == "relative"
        return text not in defaults and text not in values and not (is_loose and _is_described(skill, text))
    if at in choice.clause.span and _narrows_items(reading, choice, at):
        return True
    governs_value = bool(used & set(range(at + 1, min(at + 8, choice.clause.span.stop))))
    if word.lower == "if":
        return stem(reading.lower(at - 1)) not in _ASKS_WHETHER and used.isdisjoint(range(at, choice.clause.span.stop))
    if word.lower in _BOUNDS and governs_value:
        bound = [slot for call in choice.calls for slot in inputs(call.skill) if slot.key in call.arguments]
        return not any(re.search(r"min|max|threshold|least|most|above|below|less|greater", s.about) for s in bound)
    is_exclusion = comparison(word.lower) == "not" and word.lower != "other"
    if is_exclusion or (word.lower == "out" and reading.lower(at - 1) in ("leave", "filter")):
        return not (governs_value and _can_exclude(choice.calls[-1])) and not _is_described(skill, word.lower)
    return word.lower in _LIMITS and not governs_value and not _is_described(skill, word.lower)


def _narrows_items(reading: Reading, choice: Choice, at: int) -> bool:
    """Whether it is the "large" of "for each large invoice", which no field of the items answers to."""
    if not any(option.source == "each" for option in choice.calls[-1].arguments.values()):
        return False
    own = profile(choice.calls[-1].skill)
    known = {root for one in own.bags for root in one.stems} | _EACH
    return reading.words[at].is_content and at != choice.clause.head and not stems(reading.lower(at)) <= known


def _is_described(skill: Skill, text: str) -> bool:
    own = profile(skill)
    return stems(text) <= {*own.name.stems, *own.summary.stems} or (text == "today" and "current" in own.summary.stems)


def _can_exclude(call: Call) -> bool:
    """Whether a parameter that the call fills leaves things out, by its name."""
    return any(
        comparison(word) == "not"
        for slot in inputs(call.skill)
        if slot.key in call.arguments
        for word in slot.title.split()
    )


def broken_bans(draft: Draft, calls: Sequence[Call], used: set[int]) -> Iterator[str]:
    """Each "don't" that the plan neither binds to a parameter nor honours by leaving a step out."""
    reading = draft.mentions.reading
    done = {root for call in calls for root in (*profile(call.skill).name.stems, stem(reading.lower(call.clause.head)))}
    heads = {choice.clause.span.start: choice.clause for choice in draft.choices}
    for ban in draft.parts.forbidden:
        verb = next((at for at in ban.span if at > ban.head and _is_action(reading, at)), ban.head)
        is_bound = bool(used & set(ban.span))
        # "Don't stage and commit" may forbid both.
        runs_on = (
            ban.span.stop in heads
            and reading.lower(ban.span.stop) == "and"
            and reading.words[ban.span[-1]].kind != "mark"
        )
        action = stem(reading.lower(verb))
        if runs_on or action in done or not (is_bound or _is_other_step(draft, action)):
            yield f'The plan may not honour "{shorten(wording(reading, ban), 80)}".'


def _is_action(reading: Reading, at: int) -> bool:
    return reading.words[at].is_content and reading.lower(at) not in ("need", "actually", "bother", "yet")


def _is_other_step(draft: Draft, action: str) -> bool:
    """Whether a verb names something that a step could do, rather than limiting how a step is done."""
    return action in draft.retrieval.catalogue.verbs or action in _STEPS_TO_SKIP
