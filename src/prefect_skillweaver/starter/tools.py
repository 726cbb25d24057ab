"""The starter skills. Every public function here is one: add your own, with type hints and a docstring."""

import csv
import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from html import escape
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, Literal
from urllib.request import urlopen

from prefect_skillweaver import skill

Rows = list[dict[str, Any]]


@dataclass
class Chart:
    """A drawing, and the rows that it shows."""

    title: str
    svg: str
    rows: Rows


@skill(read_only=True, max_age=30)
def load_csv(source: str = "sales.csv", decimal: Literal[".", ","] | None = None) -> Rows:
    """Load data from a CSV file or URL: read the sales data, or any other table.

    Args:
        source: The path or URL of the CSV file.
        decimal: The decimal mark, for a file in which it is ambiguous.
    """
    header, body = _table(_read(source), source)
    rows = _typed(header, body, decimal)
    return rows[:-1] if _is_grand_total(rows[-1], rows[:-1]) else rows


@skill(read_only=True, max_age=300)
def filter_rows(
    rows: Rows, value: str, column: str | None = None, comparison: Literal["is", "not", "above", "below"] = "is"
) -> Rows:
    """Filter the data: keep only the rows that match a value, such as one region, product or month.

    Args:
        rows: The table to filter.
        value: The value to look for, such as North, Laptop or 500.
        column: The column to look in; any column if left out.
        comparison: How a row must compare with the value.
    """
    if comparison in ("above", "below"):
        name, limit, sign = _measures(rows, column)[0], float(value), 1 if comparison == "above" else -1
        return [row for row in rows if row[name] is not None and sign * row[name] > sign * limit]
    names = [_column(rows, column)] if column else _columns(rows)
    wanted = {value.strip().casefold(), _number(value.strip(), ".")} - {None}
    hits = [any(_folded(row[name]) in wanted for name in names) for row in rows]
    if not any(hits):
        raise ValueError(f"No row has {value!r} in {', '.join(names)}. Check the spelling.")
    return [row for row, hit in zip(rows, hits, strict=True) if hit == (comparison == "is")]


@skill(read_only=True, max_age=300)
def total_by(rows: Rows, group_by: str, column: str | None = None) -> Rows:
    """Total or group the data by a column: aggregate the rows, and sum up the amounts for each group.

    Args:
        rows: The table to total.
        group_by: The column to group by, such as region, product or month.
        column: The amount to add up, such as revenue or units; every amount if left out.
    """
    return _aggregate(rows, group_by, _measures(rows, column), sum)


@skill(read_only=True, max_age=300)
def average_by(rows: Rows, group_by: str, column: str | None = None) -> Rows:
    """Average the data by a column: compute the mean of the amounts for each group.

    Args:
        rows: The table to average.
        group_by: The column to group by, such as region, product or month.
        column: The amount to average, such as revenue or units; every amount if left out.
    """
    return _aggregate(rows, group_by, _measures(rows, column), lambda amounts: sum(amounts) / len(amounts))


@skill(read_only=True, max_age=300)
def count_by(rows: Rows, group_by: str) -> Rows:
    """Count the rows by a column: how many orders or records there are in each group.

    Args:
        rows: The table to count.
        group_by: The column to group by, such as region, product or month.
    """
    key = _column(rows, group_by)
    name = "rows" if key == "count" else "count"
    return _aggregate([{key: row[key], name: 1} for row in rows], key, [name], sum)


@skill(read_only=True, max_age=300)
def top_rows(rows: Rows, limit: int = 5, column: str | None = None) -> Rows:
    """Take only the top few rows: the best, largest or highest ones.

    Args:
        rows: The table to rank.
        limit: How many rows to take.
        column: The amount to rank by, such as revenue or units; the first amount if left out.
    """
    name = _measures(rows, column)[0]
    return sorted((row for row in rows if row[name] is not None), key=lambda row: -row[name])[:limit]


@skill(read_only=True, max_age=300)
def draw_chart(rows: Rows, title: str | None = None) -> Chart:
    """Draw a bar chart: plot or graph the data, with one bar a row.

    Args:
        rows: The table to plot.
        title: The title of the chart.
    """
    label = _columns(rows)[0]
    names = _measures(rows, None, besides=label)
    panels = [_bars(rows, label, name) for name in names]
    return Chart(title or f"{' and '.join(names).capitalize()} by {label}", "\n".join(panels), rows)


@skill(idempotent=True)
def write_report(data: Chart | Rows, path: str = "report.html", title: str | None = None) -> str:
    """Make a chart report: write an HTML page with a chart and a table of the data, and save it to a file.

    Args:
        data: The chart or the table to report on.
        path: The HTML file to write.
        title: The title of the report.

    Returns:
        The path of the file.
    """
    if not isinstance(data, Chart):
        # Raw rows repeat their labels, and as bars would say nothing.
        label = _columns(data)[0]
        summary = len({str(row[label]) for row in data}) == len(data) <= _MAX_BARS and _amounts(data, label)
        data = draw_chart(data) if summary else Chart("Report", "", data)
    target = Path(path).expanduser().absolute()
    if target.exists() and not _is_own_report(target):
        raise FileExistsError(f"{target} is not a report of this skill, or was edited. Move it, or name another file.")
    page = _PAGE.format(title=escape(title or data.title), charts=data.svg, table=_html_table(data.rows))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(page.encode() + _seal(page.encode()))
    return str(target)


# Reading CSV files

_MAX_BYTES = 100 << 20
_MISSING = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none"}
_CURRENCY = re.compile(r"\s*([$€£¥₹]|USD|EUR|GBP|CHF)\s*")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(0|[1-9]\d{{0,29}}|[1-9]\d{{0,2}}([{group}'\u2019\s]\d{{2,3}})*[{group}'\u2019\s]\d{{3}}|(?=[{mark}]\d))"
        rf"([{mark}]\d+)?([eE][-+]\d\d?)?"
    )
    for mark, group in (".,", ",.")
}
_Line = tuple[int, list[str]]


def _read(source: str) -> str:
    # A file that is not in the working folder is looked for beside this one, where the sample is.
    path, beside = Path(source).expanduser(), Path(__file__).parent / source
    remote = source.lower().startswith(("http://", "https://"))
    try:
        with urlopen(source, timeout=30) if remote else (path if path.exists() else beside).open("rb") as file:
            data: bytes = file.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise ValueError(f"{source} is larger than {_MAX_BYTES >> 20} MB. Split it.")
            if isinstance(file, HTTPResponse) and (file.length or file.headers.get_content_type() == "text/html"):
                raise ValueError(f"{source} gave a web page, or broke off. Check that it is the CSV file's own URL.")
        return data.decode("utf-8-sig")
    except OSError as cause:
        raise ValueError(f"Cannot read {source}: {cause.strerror or cause}. Check the path or URL.") from cause
    except UnicodeDecodeError as cause:
        raise ValueError(f"{source} is not UTF-8 text. Save it as CSV UTF-8.") from cause


def _lines(text: str, delimiter: str, strict: bool = False) -> list[_Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error as cause:
        raise ValueError(f"Line {reader.line_num} is not valid CSV: {cause}. Check its quotes.") from cause


def _table(text: str, source: str) -> tuple[list[str], list[_Line]]:
    """The header and the rows, without the titles and padding that spreadsheets add."""

    def regularity(delimiter: str) -> int:
        widths = Counter(len(cells) for _, cells in _lines(text[:50_000], delimiter) if len(cells) > 1)
        return max(widths.values(), default=0)

    lines = _lines(text, max("\t;,|", key=regularity), strict=True)
    filled = [sum(map(bool, cells)) for _, cells in lines[:100]]
    start = next((index for index, count in enumerate(filled) if count > max(filled) / 2), len(lines))
    if not (body := [line for line in lines[start + 1 :] if line[1] != lines[start][1]]):
        raise ValueError(f"{source} has no rows under a header. Check the file.")
    header = lines[start][1]
    used = [index for index, name in enumerate(header) if name or any(any(row[index : index + 1]) for _, row in body)]
    names = [header[index] or f"column {index + 1}" for index in used]
    if len(set(names)) < len(names):
        raise ValueError(f"The header of {source} repeats a name: {', '.join(names)}. Give each column its own.")
    for number, cells in body:
        if len(cells) <= used[-1] or any(cells[len(header) :]):
            raise ValueError(f"Line {number} has {len(cells)} fields, not {len(header)}. Correct or remove it.")
    return names, [(number, [cells[index] for index in used]) for number, cells in body]


def _number(cell: str, mark: str) -> float | None:
    text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", _CURRENCY.sub("", cell).replace("\N{MINUS SIGN}", "-"))
    if not _NUMBER[mark].fullmatch(text):
        return None
    plain = re.sub(rf"[^-\deE{mark}]", "", text)
    return int(plain) if plain.lstrip("-").isdecimal() else float(plain.replace(mark, "."))


def _readings(cells: list[str], marks: str) -> dict[str, list[float | None]]:
    """A column as numbers, for each decimal mark with which all of it reads."""
    given = {cell for cell in cells if cell.casefold() not in _MISSING}
    if not given or len({sign for cell in given for sign in _CURRENCY.findall(cell)}) > 1:
        return {}
    fitting = [mark for mark in marks if all(_number(cell, mark) is not None for cell in given)]
    return {mark: [_number(cell, mark) for cell in cells] for mark in fitting}


def _typed(header: list[str], body: list[_Line], decimal: str | None) -> Rows:
    """Columns that hold only numbers become numbers. The file as a whole must show what 1,234 means."""
    columns: list[list[Any]] = [[cells[index] for _, cells in body] for index in range(len(header))]
    readings = [_readings(cells, decimal or ".,") for cells in columns]
    proven = {mark for reading in readings if len(reading) == 1 for mark in reading}
    for index, reading in enumerate(readings):
        if len(reading) == 2 and len(proven) != 1 and reading["."] != reading[","]:
            row = next(row for row, value in enumerate(reading["."]) if value != reading[","][row])
            raise ValueError(
                f"Line {body[row][0]}: {columns[index][row]!r} could be {reading['.'][row]} or {reading[','][row]}. "
                'Give this step the argument decimal: "." or ",".'
            )
        if reading:
            columns[index] = reading[max(reading, key=proven.__contains__)]
    return [dict(zip(header, values, strict=True)) for values in zip(*columns, strict=True)]


def _is_grand_total(last: dict[str, Any], rows: Rows) -> bool:
    named = any(re.fullmatch(r"(grand )?(totals?|sum):?", str(cell), re.IGNORECASE) for cell in last.values())
    numbers = [name for name, cell in last.items() if isinstance(cell, int | float)]
    return named and any(abs(last[name] - sum(row[name] or 0 for row in rows)) < 1 for name in numbers)


# Working with rows


def _folded(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


def _columns(rows: Rows) -> list[str]:
    if not rows:
        raise ValueError("There are no rows. Check the file, and any filter before this step.")
    return list(rows[0])


def _column(rows: Rows, name: str) -> str:
    """The column that a person means: `Regions` finds `region`."""
    columns = _columns(rows)
    spellings: tuple[Callable[[str], str], ...] = (str, lambda text: re.sub(r"[\W_]|s$", "", text.casefold()))
    for spell in spellings:
        if len(found := [column for column in columns if spell(column) == spell(name)]) == 1:
            return found[0]
    raise ValueError(f"There is no column {name!r}. Use one of: {', '.join(columns)}.")


def _amounts(rows: Rows, besides: str | None) -> list[str]:
    """The columns that are mostly numbers, and are not named like a label."""

    def numeric(cell: Any) -> bool:
        return any(_number(str(cell), mark) is not None for mark in ".,")

    labels = re.compile(r"(^|[\W_])(id|no|code|sku|zip|phone|year|month|week|day|date)$", re.IGNORECASE)
    cells = {name: [row[name] for row in rows[:1000] if row[name] is not None] for name in _columns(rows)}
    names = [name for name in cells if name != besides and not labels.search(name)]
    return [name for name in names if 2 * sum(map(numeric, cells[name])) >= len(cells[name]) > 0]


def _measures(rows: Rows, column: str | None, besides: str | None = None) -> list[str]:
    """The named column, or else every amount. One with text among its numbers is refused, not skipped."""
    names = [_column(rows, column)] if column else _amounts(rows, besides)
    if not names:
        raise ValueError(f"None of {', '.join(_columns(rows))} holds amounts. Check the file's numbers.")
    for name in names:
        if texts := [row[name] for row in rows if isinstance(row[name], str)]:
            odd = next((text for text in texts if text and _number(text, ".") is _number(text, ",") is None), None)
            fault = f"holds {odd!r}, which is not a number" if odd else "mixes number formats or currencies"
            raise ValueError(f"The column {name!r} {fault}. Correct the file, or name another column.")
    return names


def _aggregate(rows: Rows, group_by: str, names: list[str], combine: Callable[[list[Decimal]], Any]) -> Rows:
    key = _column(rows, group_by)
    groups: dict[Any, Rows] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)

    def amount(members: Rows, name: str) -> float | None:
        # In decimal, so that cents add up exactly.
        amounts = [Decimal(str(row[name])) for row in members if row[name] is not None]
        if not amounts:
            return None
        result = combine(amounts)
        return int(result) if result == int(result) else float(result)

    names = [name for name in names if name != key]
    table = [{key: label} | {name: amount(members, name) for name in names} for label, members in groups.items()]
    if not names or re.search("date|day|week|month|quarter|year", key, re.IGNORECASE):
        return table
    return sorted(table, key=lambda row: -(row[names[0]] or 0))


# Drawing

_MAX_BARS = 40
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums }}
body {{ max-width: 46rem; margin: 3rem auto; padding: 0 1rem }}
h1 {{ letter-spacing: -.02em; overflow-wrap: anywhere }}
svg, section {{ display: block; margin: 1rem 0; padding: 1.25rem; border: 1px solid #8884; border-radius: .75rem }}
section {{ overflow-x: auto }} table {{ width: 100%; border-collapse: collapse }}
th, td {{ padding: .4rem .75rem; text-align: left }} td {{ border-top: 1px solid #8883 }} .n {{ text-align: right }}
</style>
<h1>{title}</h1>
{charts}
<section><table>
{table}
</table></section>
</html>
"""


def _shown(values: list[Any]) -> list[str]:
    """A column as text, its numbers with the same decimals: two, unless that would hide a value."""
    floats = [abs(value) for value in values if isinstance(value, float) and value]
    form = ",.6g" if floats and min(floats) < 0.1 else ",.2f" if floats else ",.0f"
    return [f"{Decimal(str(v)):{form}}" if type(v) in (int, float) else "" if v is None else str(v) for v in values]


def _bars(rows: Rows, label: str, name: str) -> str:
    drawn = rows[:_MAX_BARS]
    values = [row[name] or 0 for row in drawn]
    low, high = min(0, *values), max(0, *values)
    scale = 420 / ((high - low) or 1)
    heading = f"{name} by {label}" + (f" (the first {len(drawn)} of {len(rows):,})" if len(drawn) < len(rows) else "")
    parts = [f'<text y="16" font-weight="600" font-size="16">{escape(heading[0].upper() + heading[1:])}</text>']
    for index, (row, value, text) in enumerate(zip(drawn, values, _shown([row[name] for row in drawn]), strict=True)):
        y, x, width = 36 + 32 * index, 150 + (min(value, 0) - low) * scale, abs(value) * scale
        caption = "(blank)" if row[label] in (None, "") else str(row[label])
        parts.append(
            f'<g><title>{escape(caption)}</title><text x="140" y="{y + 17}" text-anchor="end">'
            f"{escape(caption if len(caption) <= 18 else caption[:17] + '…')}</text>"
            f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="24" rx="4" fill="#4f7be8"/>'
            f'<text x="{x + width + 8:.1f}" y="{y + 17}">{text}</text></g>'
        )
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 690 {32 + 32 * len(drawn)}" role="img"'
    return f'<svg {frame} aria-label="{escape(heading)}" font-size="14" fill="currentColor">{"".join(parts)}</svg>'


def _html_table(rows: Rows) -> str:
    amounts, columns = _amounts(rows, _columns(rows)[0]), []
    for name in rows[0]:
        values = [row[name] for row in rows]
        texts = _shown(values if name in amounts else [None if value is None else str(value) for value in values])
        align = ' class="n"' if name in amounts else ""
        columns.append([f"<th{align}>{escape(name)}</th>", *(f"<td{align}>{escape(text)}</td>" for text in texts)])
    return "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))


def _seal(page: bytes) -> bytes:
    return f"<!-- skillweaver report {hashlib.sha256(page).hexdigest()} -->\n".encode()


def _is_own_report(path: Path) -> bool:
    """Whether the file is just as `write_report` left it."""
    content, size = path.read_bytes() if path.is_file() else b"", len(_seal(b""))
    return content[-size:] == _seal(content[:-size])
