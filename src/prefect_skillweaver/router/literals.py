"""Turn words of a request into a value of a parameter's type. Nothing here supplies a value that was not said."""

import re
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from dateutil import parser

from prefect_skillweaver.router.slots import Slot
from prefect_skillweaver.router.words import Reading, spelt_number

SEPARATORS = {",", "and", "&"}


def value_of(reading: Reading, span: range, slot: Slot) -> Any:
    """What the words mean for this parameter, or None if they cannot fill it."""
    if slot.type != "array":
        return _scalar(reading, span, slot.type, slot)
    items = [_scalar(reading, member, slot.item_type, slot) for member in members(reading, span)]
    return items if items and None not in items else None


def members(reading: Reading, span: range) -> list[range]:
    """The items of "a, b and c"."""
    found, start = [], span.start
    for position in (*span, span.stop):
        if position == span.stop or reading.lower(position) in SEPARATORS:
            found += [range(start, position)] * (position > start)
            start = position + 1
    return found


def _scalar(reading: Reading, span: range, kind: str, slot: Slot) -> Any:
    shape = reading.words[span[0]].kind if len(span) == 1 else "words"
    text = reading.text(span)[1:-1] if shape == "quoted" else reading.text(span)
    if kind in ("integer", "number"):
        number = _number(text)
        return (
            None
            if number is None or (kind == "integer" and number % 1)
            else int(number)
            if kind == "integer"
            else number
        )
    if kind not in ("string", "any"):
        return None
    if kind == "any" and shape == "number" and not re.match(r"0\d", text):
        return _number(text)
    about = f"{slot.title} {slot.description} {slot.schema.get('format', '')}".lower()
    if "iana" in about or slot.title.replace(" ", "").endswith(("timezone", "tz")):
        return _zones().get(text.lower())
    bare = all(reading.words[at].kind in ("word", "name") for at in span)
    if (bare and slot.title.endswith(("url", "email"))) or (bare and _is_file_name(slot.schema.get("default"))):
        return None
    try:
        if shape == "time" and re.search("24|hh:mm", about) and text.count(":") < 2:
            return parser.parse(text).strftime("%H:%M")
        # 3/4/2024 is left as it was typed, since only its writer knows which number is the month.
        if shape == "date" and re.search("[A-Za-z]{3}", text) and not re.search("(dd|mm)[-/.](dd|mm)[-/.]yy", about):
            return parser.parse(text).strftime("%Y-%m-%d")
    except ValueError:
        return None
    return text


def _is_file_name(default: Any) -> bool:
    return isinstance(default, str) and bool(re.search(r"\w\.[a-z]{2,4}$", default))


def _number(text: str) -> int | float | None:
    if match := re.fullmatch(r"([-+]?\d[\d,]{0,30})(\.\d+)?(e[-+]?\d\d?)?(?:st|nd|rd|th|-?[a-zA-Z]{2,8}|[gms])?", text):
        whole = match[1].replace(",", "")
        return float(whole + (match[2] or "") + (match[3] or "")) if match[2] or match[3] else int(whole)
    return spelt_number(text)


@cache
def _zones() -> dict[str, str]:
    """IANA zones by their name, their city, and their country if it has only one."""
    import pytz

    names = sorted(available_timezones(), key=lambda name: (name in pytz.common_timezones_set, name))
    countries = {pytz.country_names[code].lower(): z[0] for code, z in pytz.country_timezones.items() if len(z) == 1}
    cities = {
        name.rsplit("/", 1)[-1].replace("_", " ").lower(): name for name in names if name in pytz.common_timezones_set
    }
    return countries | {name.lower(): name for name in names} | cities
