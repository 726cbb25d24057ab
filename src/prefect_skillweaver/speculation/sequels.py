"""The calls that followed a call in earlier runs. It needs no mapping, so any code may stand between the calls."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from prefect_skillweaver.skills.library import Library
from prefect_skillweaver.skills.model import Skill
from prefect_skillweaver.speculation.history import History, key_of
from prefect_skillweaver.speculation.predictors import FIRST_REPEAT, MAX_VALUE_LENGTH
from prefect_skillweaver.speculation.privacy import MASK, holds_a_secret, names_a_secret, takes_a_secret
from prefect_skillweaver.speculation.transcript import Answered, Asked, Event, Said, spelt, unobstructed


class Sequels:
    """For a call never seen, it falls back on what followed other new calls of the same skill."""

    def __init__(self, history: History, place: str, library: Library) -> None:
        self._history, self._place, self._library = history, place, library

    def predict(
        self, skill: Skill, arguments: Mapping[str, Any], skills: Callable[[str], Skill | None]
    ) -> Iterator[tuple[Skill, Mapping[str, Any], float]]:
        own, general = self._keys(skill, arguments)
        prior = FIRST_REPEAT if self._history.recall(own) else 0
        runs = [json.loads(run) for run in self._history.recall(own) or self._history.recall(general)]
        for text, count in Counter(text for run in runs for text in run).items():
            skill_id, following = json.loads(text)
            if (count > 1 or text in runs[0]) and (follower := skills(skill_id)):
                yield follower, following, (count - 1 + prior) / len(runs)

    def learn(self, events: Sequence[Event]) -> None:
        # Once a user has spoken, the calls depend on what was said.
        events = list(takewhile(lambda event: not isinstance(event, Said), events))
        texts = self._storable(events)
        learnt: set[str] = set()
        for index, event in enumerate(events):
            if not (isinstance(event, Asked) and event.arguments is not None and event.skill.policy.may_start_early):
                continue
            own, general = self._keys(event.skill, event.arguments)
            later = (one for one in unobstructed(events[index + 1 :]) if one in texts)
            reachable = [texts[one] for one in later if one.time - event.time < one.skill.policy.max_age]
            run = json.dumps(list(dict.fromkeys(reachable))[: self._library.config.speculation.depth])
            for key in {own, *([] if self._history.recall(own) else [general])} - learnt:
                self._history.add(key, run)
                learnt.add(key)

    def may_store(self, skill: Skill, arguments: Mapping[str, Any]) -> bool:
        text = spelt(arguments)
        named = any(takes_a_secret(name, skill.parameters.get(name, {})) for name in arguments)
        return len(text) <= MAX_VALUE_LENGTH and not (
            named or MASK in text or holds_a_secret(text, self._library.redact)
        )

    def _storable(self, events: Sequence[Event]) -> dict[Asked, str]:
        """The calls that hold no secret: none by its own name or shape, and none that a secret field handed out."""
        secrets = {
            str(sighting.value)
            for event in events
            if isinstance(event, Answered)
            for sighting in event.sightings
            if names_a_secret([sighting.origin])
        }
        texts = {
            event: spelt([event.skill.id, event.arguments])
            for event in events
            if isinstance(event, Asked) and event.arguments is not None and self.may_store(event.skill, event.arguments)
        }
        return {event: text for event, text in texts.items() if not any(spelt(one)[1:-1] in text for one in secrets)}

    def _keys(self, skill: Skill, arguments: Mapping[str, Any]) -> tuple[str, str]:
        return key_of("sequel", skill.id, self._place, spelt(arguments)), key_of("sequel", skill.id, self._place)
