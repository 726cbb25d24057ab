"""Whether a value comes from the request. One that does not was invented, however likely it looks."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from text_to_num import alpha2digit

from prefect_skillweaver.plan.model import Plan
from prefect_skillweaver.plan.references import Bindings, ItemRef, StepRef, references, resolve
from prefect_skillweaver.plan.schemas import Shape
from prefect_skillweaver.router.words import stems
from prefect_skillweaver.values import canonical

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")
_LITERAL = re.compile(
    r"\"([^\"]+)\"|“([^”]+)”|`([^`]+)`|(?<!\w)'([^']+)'(?!\w)|(?<![^\s,;()])([^\s,;()]*(?:\d|\w[@./]\w)[^\s,;()]*)"
)
_LIST_NUMBER = re.compile(r"(?:^|(?<=\s))\(?\d\d?[.)](?=\s)|\b(?:e\.g|i\.e|and/or)\b")


class Grounds:
    """What a request says."""

    def __init__(self, request: str) -> None:
        self.request = request
        self.stems = stems(request)
        found = _NUMBER.findall(f"{request} {alpha2digit(request, 'en', threshold=0)}")
        self._numbers = {Decimal(number.replace(",", "")) for number in found}
        self._read: set[tuple[str, str]] = set()

    def trust(self, draft: Plan) -> None:
        """Accept the embedded planner's readings too, such as Asia/Tokyo for Tokyo. It derives them by rule."""
        defaults = {name: schema.get("default") for name, schema in draft.parameters.items()}
        for step in draft.steps:
            for name, value in step.arguments.items():
                if not any(isinstance(one, StepRef | ItemRef) for one in references(value)):
                    self._read.add((name, canonical(resolve(value, Bindings(defaults)))))

    def says(self, name: str, value: Any, shape: Shape) -> bool:
        """Whether the request gives this value, all of it, for a parameter."""
        if (name, canonical(value)) in self._read:
            return True
        if isinstance(value, list):
            return bool(value) and all(self.says(name, item, shape.item) for item in value)
        if isinstance(value, dict):
            fields = shape.fields
            named = all(key in fields or self._holds(key) for key in value)
            return named and all(self.says(key, item, fields.get(key, Shape.of({}))) for key, item in value.items())
        if isinstance(value, bool):
            return bool(stems(name) & self.stems)
        if isinstance(value, int | float):
            return Decimal(str(value)) in self._numbers
        is_choice = any(value in (option.schema.get("enum") or ()) for option in shape.options())
        return value is None or self._holds(value) or (is_choice and frozenset() < stems(value) <= self.stems)

    def spelling(self, value: Any) -> Any:
        """Text in the request's own capitals."""
        if isinstance(value, str) and value not in self.request and (match := self._find(value)):
            return match[0]
        return value

    def literals(self) -> Iterator[str]:
        """What can only be meant as a value: quoted text, and words with a digit, an @, a dot or a slash."""
        for match in _LITERAL.finditer(_LIST_NUMBER.sub("", self.request)):
            yield next(filter(None, match.groups())).strip(".?!:")

    def _holds(self, text: str) -> bool:
        return self._find(text) is not None

    def _find(self, text: str) -> re.Match[str] | None:
        # Whole words only: 42 is not in 1420, and example.com is not in ana@example.com.
        pattern = rf"(?<!\w)(?<!\w[@./-]){re.escape(text)}(?![@./-]?\w)"
        return re.search(pattern, self.request, re.IGNORECASE) if text.strip() else None
