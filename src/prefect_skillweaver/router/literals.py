"""Turn words of a request into values of a parameter's type. Nothing here supplies a value that was not said."""

import re
from collections.abc import Iterator
from typing import Any

from prefect_skillweaver.router import times
from prefect_skillweaver.router.slots import Slot
from prefect_skillweaver.router.words import Reading, spelt_number

SEPARATORS = {",", "and", "&"}
PARTS = ("first", "second")
"""Readings that take one half of a word, such as `acme/shop` or `1280x720`, and leave the other for another use."""
_SCALES = {"thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9}
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_NUMBER = re.compile(r"#?([-+]?\d[\d,]{0,30})(\.\d+)?(e[-+]?\d\d?)?(?:st|nd|rd|th|-?[a-zA-Z-]{2,12}|[a-zA-Z])?")


def readings(reading: Reading, span: range, slot: Slot) -> dict[str, Any]:
    """Each value that the words could mean for this parameter, by the way in which they are read."""
    if slot.type != "array":
        return {way: value for way, value in _scalar(reading, span, slot.type, slot) if value is not None}
    items = [dict(_scalar(reading, member, slot.item_type, slot)) for member in members(reading, span)]
    shared = [way for way in items[0] if way not in PARTS] if items else []
    return {way: [item[way] for item in items] for way in shared if all(item.get(way) is not None for item in items)}


def members(reading: Reading, span: range) -> list[range]:
    """The items of "a, b and c"."""
    found, start = [], span.start
    for position in (*span, span.stop):
        if position == span.stop or reading.lower(position) in SEPARATORS:
            found += [range(start, position)] * (position > start)
            start = position + 1
    return found


def _scalar(reading: Reading, span: range, kind: str, slot: Slot) -> Iterator[tuple[str, Any]]:
    shape = reading.words[span[0]].kind if len(span) == 1 else "words"
    text = reading.text(span)[1:-1] if shape == "quoted" else reading.text(span)
    if kind in ("integer", "number"):
        for way, number in _numbers(text, reading.lower(span.stop)) if len(span) < 4 else ():
            if number is not None and not (kind == "integer" and number % 1):
                yield way, int(number) if kind == "integer" else number
    elif kind == "any" and shape == "number" and not re.match(r"0\d", text):
        yield "said", _number(text)
    elif kind in ("string", "any"):
        yield from _texts(reading, span, text, shape, slot)


def _numbers(text: str, following: str) -> Iterator[tuple[str, int | float | None]]:
    if halves := re.fullmatch(r"(\d{1,9}) ?[x\u00d7-] ?(\d{1,9})", text):
        yield from zip(PARTS, map(int, halves.groups()), strict=True)
    elif (number := _number(text)) is not None:
        if scale := _SCALES.get(following) or (text[-1:] in "kK" and _SCALES["k"]):
            yield "scaled", round(number * scale, 6)
        if following in ("%", "percent"):
            yield "fraction", round(number / 100, 12)
        yield "said", number


def _texts(reading: Reading, span: range, text: str, shape: str, slot: Slot) -> Iterator[tuple[str, Any]]:
    kinds = [word.kind for word in reading.words[span.start : span.stop]]
    if slot.form == "zone":
        yield "zone", times.zone(text)
    elif _is_misfit(set(kinds), slot):
        return
    elif shape == "time" and slot.form == "clock" and text.count(":") < 2:
        yield "clock", times.clock(text)
    elif shape == "relative" and slot.form == "date" and not re.search("yesterday|tomorrow| ago", slot.about):
        with_time = bool(re.search(r"date-?time|timestamp|hh:mm|^since", slot.about))
        yield "relative", times.relative_date(text, with_time=with_time)
    else:
        yield "said", text
        if shape == "date":
            yield "iso", times.iso_date(text)
        if shape == "time" and text.count(":") < 2 and times.clock(text) != text:
            yield "clock", times.clock(text)
        if shape in ("path", "quoted") and (halves := re.fullmatch(r"(\w[\w.-]*)/([\w.-]+)", text)):
            yield from zip(PARTS, halves.groups(), strict=True)
        if kinds == ["path", "word", "path"] and reading.lower(span[1]) in ("in", "under", "inside"):
            yield "joined", f"{reading.words[span[2]].text.rstrip('/')}/{reading.words[span[0]].text}"
        if shape != "quoted" and text.endswith(("'s", "\u2019s")):
            yield "owner", text[:-2]
        if shape == "code" and text[0] in "#@":
            yield "bare", text[1:]


def _is_misfit(kinds: set[str], slot: Slot) -> bool:
    """Whether words of these kinds cannot be meant: plain ones as an address, or an e-mail address as an id or path."""
    if kinds == {"email"}:
        return (slot.title.endswith(" id") or slot.form == "path") and "mail" not in slot.about
    is_file_name = bool(re.search(r"\w\.[a-z]{2,4}$", str(slot.schema.get("default"))))
    return kinds <= {"word", "name"} and (slot.form in ("url", "email") or is_file_name)


def _number(text: str) -> int | float | None:
    if match := _NUMBER.fullmatch(text):
        whole = match[1].replace(",", "")
        return float(whole + (match[2] or "") + (match[3] or "")) if match[2] or match[3] else int(whole)
    if text.lower() in _ORDINALS:
        return _ORDINALS.index(text.lower()) + 1
    return spelt_number(text) or spelt_number(text.partition("-")[0])
