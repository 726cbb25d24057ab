"""Dates, times and time zones, from the way people say them."""

import json
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from dateutil import parser

from prefect_skillweaver.router.words import spelt_number

CITIES = Path(__file__).with_name("cities.json")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AWAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
# People who write "EST" in July mean the clock in New York, not the fixed offset.
_NICKNAMES = {
    "America/New_York": ("et", "est", "edt", "eastern", "nyc"),
    "America/Chicago": ("ct", "cdt"),
    "America/Denver": ("mdt", "mountain"),
    "America/Los_Angeles": ("pt", "pst", "pdt", "pacific", "la", "sf", "california"),
    "Europe/London": ("uk", "england"),
    "Asia/Tokyo": ("jst",),
    "Asia/Kolkata": ("bangalore",),
    "UTC": ("utc",),
}


def folded(name: str) -> str:
    """A name in lower case, without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", name.lower()) if not unicodedata.combining(c))


def zone(place: str) -> str | None:
    """The IANA zone of a zone's name, a large city, or a country that has only one."""
    return _zones().get(folded(place))


@cache
def _zones() -> dict[str, str]:
    import pytz

    named = sorted(available_timezones())
    large = {city: name for name, cities in json.loads(CITIES.read_bytes())["zones"].items() for city in cities}
    countries = {pytz.country_names[code].lower(): z[0] for code, z in pytz.country_timezones.items() if len(z) == 1}
    cities = {name.rsplit("/", 1)[-1].replace("_", " ").lower(): name for name in pytz.common_timezones}
    nicknames = {nickname: name for name, known in _NICKNAMES.items() for nickname in known}
    return large | {name.lower(): name for name in named} | countries | cities | nicknames


def clock(text: str) -> str | None:
    """A time of day as HH:MM."""
    try:
        return parser.parse({"noon": "12:00", "midnight": "00:00"}.get(text.lower(), text)).strftime("%H:%M")
    except (ValueError, OverflowError):
        return None


def iso_date(text: str) -> str | None:
    """A date that names its month. 3/4/2024 has no reading, since only its writer knows which number is the month."""
    try:
        return parser.parse(text).strftime("%Y-%m-%d") if re.search("[A-Za-z]{3}", text) else None
    except (ValueError, OverflowError):
        return None


def relative_date(text: str, *, with_time: bool) -> dict[str, Any] | None:
    """A `$date` reference, so that "yesterday" is the day before each run of a saved plan."""
    first, *rest = text.lower().split()
    shift: dict[str, int]
    if not rest:
        shift = {"days": _DAYS_AWAY[first]} if first in _DAYS_AWAY else {}
    elif rest[0] in _WEEKDAYS:
        shift = {"days": 1 if first == "next" else -7, "weekday": _WEEKDAYS.index(rest[0])}
    else:
        amount = 1 if first in ("a", "an", "next", "last") else int(first) if first.isdecimal() else spelt_number(first)
        if amount is None:
            return None
        shift = {rest[0].removesuffix("s") + "s": -amount if first == "last" or rest[-1] == "ago" else amount}
    if "hours" in shift:
        return {"$date": shift, "$format": "%Y-%m-%dT%H:%M:%S%z"}
    return {"$date": shift} | ({"$format": "%Y-%m-%dT00:00:00%z"} if with_time else {}) if shift else None
