import csv
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prefect_skillweaver.starter.tools import load_csv, total_by

ROWS = [{"region": "North", "revenue": 1234.5}, {"region": "Süd", "revenue": -20}]


def load(text, **options):
    Path("data.csv").write_bytes(text.encode())
    return load_csv("data.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "region,revenue\nNorth,1234.5\nSüd,-20\n",
        "\ufeffregion,revenue\r\nNorth,1234.5\r\nSüd,-20",
        "region;revenue\nNorth;1.234,50\nSüd;-20,00\n",
        "sep=;\nregion;revenue\nNorth;1\u202f234,50 €\nSüd;\u221220 €\n",
        "region\trevenue\nNorth\t1,234.50\nSüd\t20-\n",
        'region, revenue\n North , "$1,234.50"\nSüd, ($20.00)\n',
        "Sales,,\n,,\nregion,revenue,\nNorth,1.2345E+03,\n\nSüd,-20,\nTotal,1214.5,\n",
        "region,revenue\nNorth,1234.5\nregion,revenue\nSüd,-20\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert load(text) == ROWS


def test_an_ambiguous_number_is_refused_until_the_mark_is_given():
    text = "region;revenue\nNorth;7\nSouth;1.234\n"
    with pytest.raises(ValueError, match=r"Line 3: '1.234' could be 1.234 or 1234.*decimal"):
        load(text)
    assert load(text, decimal=",")[1]["revenue"] == 1234
    assert load(text, decimal=".")[1]["revenue"] == 1.234


def test_another_column_settles_what_a_number_means():
    assert load("units;price\n1.234;9,99\n") == [{"units": 1234, "price": 9.99}]


def test_codes_stay_text():
    assert load("zip,phone,date\n00420,555-0100,01.02.2026\n") == [
        {"zip": "00420", "phone": "555-0100", "date": "01.02.2026"}
    ]


def test_a_last_row_named_total_stays_unless_it_is_the_sum():
    assert load("company,revenue\nShell,10\nTotal,70\n")[-1] == {"company": "Total", "revenue": 70}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("region,revenue\n", "no rows"),
        ("region,revenue\nNorth,1\nSouth,1,5\n", "Line 3 has 3 fields"),
        ('region,revenue\n"North,1\nSouth,2\n', "quotes"),
        ("a,a\n1,2\n", "repeats a name"),
        ("region,revenue\nNorth,1\nSouth,#DIV/0!\n", "'#DIV/0!', which is not a number"),
        ("region,revenue\nNorth,$1\nSouth,€2\n", "currencies"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        total_by(load(text), "region")


def test_a_missing_or_foreign_file_is_named():
    Path("old.csv").write_bytes("region\nSüd\n".encode("cp1252"))
    with pytest.raises(ValueError, match="Save it as CSV UTF-8"):
        load_csv("old.csv")
    with pytest.raises(ValueError, match=r"Cannot read absent\.csv"):
        load_csv("absent.csv")


def test_a_url_is_loaded_and_a_web_page_is_refused(tmp_path):
    Path("data.csv").write_text("region,revenue\nNorth,1234.5\nSüd,-20\n", encoding="utf-8")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{site.server_port}/"
        try:
            assert load_csv(address + "data.csv") == ROWS
            with pytest.raises(ValueError, match="web page"):
                load_csv(address)
            with pytest.raises(ValueError, match="404"):
                load_csv(address + "absent.csv")
        finally:
            site.shutdown()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    amounts=st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=4),
    places=st.integers(0, 4),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    delimiter=st.sampled_from(",;\t|"),
)
def test_a_number_is_read_rightly_or_refused(amounts, places, marks, delimiter):
    spelt = [f"{amount / 10**places:,.{places}f}".translate(str.maketrans(",.", marks)) for amount in amounts]
    with Path("data.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("region", "revenue"), *(("North", cell) for cell in spelt)])
    try:
        rows = load_csv("data.csv")
    except ValueError as error:
        assert "could be" in str(error)
        rows = load_csv("data.csv", decimal=marks[1])
    assert [row["revenue"] for row in rows] == [amount / 10**places for amount in amounts]
