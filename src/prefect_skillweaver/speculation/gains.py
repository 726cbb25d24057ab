"""The score of a replay, and the oracle that it is set against."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefect_skillweaver.speculation.sightings import in_text
from prefect_skillweaver.speculation.traces import Episode, ModelTurn, UserText
from prefect_skillweaver.values import as_text


@dataclass
class Gains:
    """Counts by tool, and time in units."""

    episodes: int = 0
    reads: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    wasted: Counter[str] = field(default_factory=Counter)
    units: float = 0
    units_taken: float = 0
    oracle_units_saved: float = 0

    def to_dict(self) -> dict[str, Any]:
        reads, hits, wasted = self.reads.total(), self.hits.total(), self.wasted.total()
        saved = self.units - self.units_taken
        return {
            "hit_rate": _share(hits, reads),
            "wasted_per_hit": _share(wasted, max(hits, 1)),
            "wasted_per_call": _share(wasted, max(reads, 1)),
            "time_saved": _share(saved, self.units),
            "oracle_time_saved": _share(self.oracle_units_saved, self.units),
            "share_of_oracle": _share(saved, self.oracle_units_saved),
            "episodes": self.episodes,
            "read_only_calls": reads,
            "hits": hits,
            "wasted": wasted,
            "tools": {
                tool: {"calls": self.reads[tool], "hits": self.hits[tool], "wasted": self.wasted[tool]}
                for tool, _ in (self.reads + self.wasted).most_common()
            },
        }


def _share(part: float, whole: float) -> float:
    return round(part / whole, 4) if whole else 0.0


def oracle_turns(episodes: Sequence[Episode], known: Sequence[Episode], reads: Collection[str]) -> Iterator[int]:
    """For each episode, the turns that take no time if every read whose arguments can be derived starts early.

    An argument can be derived if its text came up earlier in the episode, or is a day that the user named, or was an
    argument in an episode that was learned from.
    """
    learnt = {as_text(value) for episode in known for call in episode.calls for value in call.arguments.values()}
    for episode in episodes:
        seen, days, turns, thinking = "", set(), 0, False
        for beat in episode.beats():
            if isinstance(beat, UserText):
                seen += beat.text.lower()
                days |= {one.value for one in in_text(beat.text) if one.origin.endswith("day")}
            elif isinstance(beat, list):
                texts = [as_text(value) for call in beat for value in call.arguments.values()]
                derivable = all(text in learnt or text[-5:] in days or text.lower() in seen for text in texts)
                turns += thinking and derivable and all(call.tool in reads for call in beat)
                seen += as_text([[call.arguments, call.result] for call in beat]).lower()
            thinking = isinstance(beat, ModelTurn)
        yield turns
