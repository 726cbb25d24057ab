"""Turn a labelled request into rows for each network, with the planner's own feature code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from prefect_skillweaver.router.bind import slot_options
from prefect_skillweaver.router.calls import Call, Option
from prefect_skillweaver.router.catalogue import Catalogue
from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.decompose import CutEvidence, active_pieces, join
from prefect_skillweaver.router.draft import FITS, Draft
from prefect_skillweaver.router.judge import plan_row
from prefect_skillweaver.router.mentions import Mentions, word_rows
from prefect_skillweaver.router.network import Network, Rows
from prefect_skillweaver.router.results import inner_clause
from prefect_skillweaver.router.retrieve import Retrieval
from prefect_skillweaver.router.slots import inputs
from prefect_skillweaver.router.words import read
from training.align import best_starts, stretches
from training.fit import Group
from training.labels import Case, GoldStep, base, credit, mentions_of

_NOTHING = Option("nothing")
_CLOSE_ENOUGH = 0.55
"""The labelled sets often reword a value, so for them a text that shares this much of its words counts."""


class Example:
    def __init__(self, case: Case, origin: str, catalogue: Catalogue) -> None:
        self.case, self.origin, self.fold = case, origin, case["fold"]
        index, names = catalogue.index, case.get("candidates")
        self.reading = read(case["query"], index.encoder)
        self.retrieval = Retrieval(catalogue, self.reading, names and [index.position[name] for name in names])
        self.parts = active_pieces(self.reading)
        self.steps = [
            GoldStep(index.skills[index.position[step["skill"]]] if step["skill"] else None, step)
            for step in case["steps"] or [{"skill": None, "arguments": {}}]
        ]
        self._is_generated = "starts" in case
        self.stretches = self._align() if self.parts else []

    def _align(self) -> list[range]:
        """Give each step its clause, and return the pieces of each clause; none if the steps cannot be placed."""
        steps, parts = self.steps, self.parts
        if self._is_generated:
            offsets = [self.reading.words[part.span[-1]].end for part in parts]
            starts = [sum(offset <= start for offset in offsets) for start in self.case["starts"]]
            owners = [step.label["clause"] for step in steps]
            implied = [bool(step.label.get("implied")) for step in steps]
        elif len({step.skill for step in steps}) == 1:
            starts, owners, implied = [0], [0] * len(steps), [False] * len(steps)
        else:
            found = best_starts(self.retrieval, parts, steps, self.case.get("unstated", -1.0)) or []
            starts, implied = [start for start in found if start is not None], [start is None for start in found]
            owners = [at - sum(implied[:at]) for at in range(len(found))]
        if not starts or len(set(starts)) < len(starts) or starts[-1] >= len(parts):
            return []
        groups = stretches(starts, len(parts))
        for step, owner, unstated in reversed(list(zip(steps, owners, implied, strict=True))):
            step.clause, step.implied = join(self.reading, parts[groups[owner].start : groups[owner].stop]), unstated
        for position, step in reversed(list(enumerate(steps))):
            if step.implied:
                step.clause = self._supplying_clause(position) or step.clause
        return groups

    def _supplying_clause(self, position: int) -> Clause | None:
        step, user = self.steps[position], next(later for later in self.steps if position in later.sources)
        assert user.skill is not None and user.clause is not None and step.skill is not None
        fed = [
            s
            for s in inputs(user.skill)
            for w in user.wanted[s.key]
            if isinstance(w, dict) and w.get("$step") == position
        ]
        if any(slot.is_content for slot in fed) and step.label["arguments"]:
            return inner_clause(self.reading, user.clause, user.skill)
        return user.clause

    def _first_calls(self) -> Iterator[tuple[int, GoldStep]]:
        """The steps that are placed, without those that repeat the one before for another item of a list."""
        for at, step in enumerate(self.steps if self.stretches else ()):
            if not at or (step.skill, step.clause) != (self.steps[at - 1].skill, self.steps[at - 1].clause):
                yield at, step

    def skills(self) -> Iterator[Group]:
        stated = {step.clause for step in self.steps if not step.implied}
        for _, step in self._first_calls():
            assert step.clause is not None
            if step.implied and (step.clause in stated or not step.label["arguments"]):
                continue
            shortlist = self.retrieval.shortlist(step.clause)
            right = [base(other) == base(step.skill) for other in shortlist.skills]
            if any(right) or step.skill is None:
                yield shortlist.rows, np.array([*right, not any(right)], np.float32)

    def cuts(self, skill: Network) -> Iterator[Group]:
        repeats = not self._is_generated and len({step.skill for step in self.steps}) < len(self.steps)
        if self.stretches and self.parts[1:] and self.case["steps"] and not repeats:
            evidence = CutEvidence(self.retrieval, self.parts, skill)
            for previous, group in zip([range(0), *self.stretches], self.stretches, strict=False):
                for at in group:
                    if at:
                        opens = at == group.start
                        yield evidence.row(at, previous.start if opens else group.start), np.array([opens], np.float32)

    def values(self) -> Iterator[Group]:
        right = np.zeros((len(self.reading.words), 3), np.float32)
        for step in self.steps:
            for slot in inputs(step.skill) if step.skill else ():
                for span in (s for want in step.wanted[slot.key][:3] for s in mentions_of(self.reading, slot, want)):
                    right[span.start : span.stop, 0] = right[span.start, 1] = right[span[-1], 2] = 1
        if all(step.skill and not step.label.get("spoilt") for step in self.steps):
            yield _halved(word_rows(self.reading)), right

    def arguments(self, mentions: Mentions, skill: Network) -> Iterator[Group]:
        calls: list[Call] = []
        placed: list[GoldStep] = []
        for _, step in self._first_calls():
            if step.skill is None or step.clause is None:
                break
            # A step is bound before the look-ups that supply it exist.
            known = len(calls)
            while known and placed[known - 1].implied and step.clause.span.start <= calls[known - 1].clause.span.start:
                known -= 1
            call, earlier = Call(step.skill, step.clause, implied=step.implied), calls[:known]
            twins = [other for other in self.steps if (other.skill, other.clause) == (step.skill, step.clause)]
            for slot, options, rows in slot_options(mentions, self.retrieval, skill, call, earlier, True):
                credits = np.array([max(credit(o, slot, t, self.steps, earlier) for t in twins) for o in options])
                stale = any(option.step is not None for option, c in zip(options, credits, strict=True) if c == 1)
                credits *= [not (stale and option.supplier) for option in options]
                if credits.max() >= (0.9 if self._is_generated else 0.4) and len(options) > 1:
                    right = credits >= credits.max()
                    yield _halved(rows), right.astype(np.float32)
                    best = max(np.flatnonzero(right), key=lambda at: options[at].span.start in call.clause.span)
                    call.arguments |= {slot.key: options[best]} if best else {}
            calls.append(call)
            placed.append(step)

    def verdicts(self, draft: Draft) -> tuple[list[Group], Group]:
        """Whether each tried step of a draft is right, and whether the draft is."""
        left, groups, earlier, right = Counter(base(step.skill) for step in self.steps), [], [], []
        for choice in draft.choices:
            verdicts = [self._verdict(calls, earlier, left) for calls in choice.tried]
            groups.append((choice.rows, np.array(verdicts, np.float32)))
            right.append(verdicts[choice.best])
            if choice.chance >= FITS:
                earlier += choice.calls
                left -= Counter(base(call.skill) for call in choice.calls)
        whole = np.all(right, axis=0) & (not left)
        return groups, (plan_row(draft.mentions, draft.parts, draft.choices), whole[None].astype(np.float32))

    def _verdict(self, calls: Sequence[Call], earlier: Sequence[Call], left: Counter[str]) -> tuple[bool, bool]:
        span, known = calls[-1].clause.span, [*earlier, *calls]
        here = [
            s
            for s in self.steps
            if not s.clause or max(s.clause.span.start, span.start) < min(s.clause.span.stop, span.stop)
        ]
        is_asked = any(base(step.skill) == base(calls[-1].skill) for step in here)
        if not is_asked or not left[base(calls[-1].skill)]:
            return False, False
        enough = 0.9 if self._is_generated else _CLOSE_ENOUGH
        return True, all(
            any(
                all(
                    credit(call.arguments.get(s.key, _NOTHING), s, step, self.steps, known) >= enough
                    for s in inputs(call.skill)
                )
                for step in self.steps
                if base(step.skill) == base(call.skill) and not step.label.get("spoilt")
            )
            for call in calls
        )


def _halved(rows: Rows) -> Rows:
    return replace(rows, numbers=torch.from_numpy(rows.numbers).half().numpy())
