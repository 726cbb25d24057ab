"""A step in the making, and the ways in which a parameter can be filled."""

from dataclasses import dataclass, field
from typing import Any, Literal

from prefect_skillweaver.router.clauses import Clause
from prefect_skillweaver.router.slots import Slot, inputs
from prefect_skillweaver.skills.model import Skill

Source = Literal["nothing", "words", "choice", "flag", "result", "each", "look-up"]


@dataclass(frozen=True)
class Option:
    """One way to fill a parameter, or to leave it."""

    source: Source
    value: Any = None
    span: range = range(0)
    way: str = ""
    """How the words are read, or "text" for a result that is passed as text."""
    step: int | None = None
    field: Slot | None = None
    """The part of that step's result, or of the supplier's."""
    supplier: Skill | None = None
    """A skill that the request does not state, which has to run first."""
    clause: Clause | None = None
    """The words from which the supplier takes its own arguments."""


@dataclass
class Call:
    skill: Skill
    clause: Clause
    arguments: dict[str, Option] = field(default_factory=dict)
    """By the key of each slot."""
    certainty: dict[str, float] = field(default_factory=dict)
    """For each slot, filled or not, the chance that this is right."""
    implied: bool = False
    """Whether it is there to supply a later step rather than because a clause asks for it."""
    look_up: float = 0.0
    """The greatest chance, among its parameters, that one should have been looked up and was not."""
    when: tuple[int, str] | None = None
    """The earlier step on whose result it is conditional, and the test as JMESPath."""
    only: str = ""
    """The test that an item must pass, where it runs for each item of a list."""
    honoured: set[int] = field(default_factory=set)
    """The words that those tests stand for, and any that name its source."""

    @property
    def used(self) -> set[int]:
        """The positions of the words that it makes use of."""
        return {at for option in self.arguments.values() for at in option.span} | self.honoured

    @property
    def missing(self) -> list[Slot]:
        """The parameters and fields that need a value and have none."""
        return [
            slot for slot in inputs(self.skill) if slot.needs_value and self._is_empty(slot) and self._is_asked(slot)
        ]

    def fields_of(self, slot: Slot | None) -> list[Slot]:
        return [other for other in inputs(self.skill) if other.parent is slot]

    def has_fields_filled(self, slot: Slot) -> bool:
        return any(key.startswith(f"{slot.key}.") for key in self.arguments)

    def _is_empty(self, slot: Slot) -> bool:
        # A list inside an object that the request does not mention has no items.
        is_inner_list = slot.parent is not None and slot.type == "array"
        return slot.key not in self.arguments and not self.has_fields_filled(slot) and not is_inner_list

    def _is_asked(self, slot: Slot) -> bool:
        return slot.parent is None or self.has_fields_filled(slot.parent)
