from pathlib import Path
from xml.etree import ElementTree

import pandas
import pytest

from prefect_skillweaver.starter import tools

SALES = pandas.read_csv(Path(tools.__file__).with_name("sales.csv"))


@pytest.mark.parametrize(("aggregate", "how"), [(tools.total_by, "sum"), (tools.average_by, "mean")])
def test_aggregates_agree_with_pandas(aggregate, how):
    expected = SALES.groupby("region")[["revenue", "units"]].agg(how).sort_values("revenue", ascending=False)
    rows = aggregate(tools.load_csv(), "Regions")
    assert rows == [pytest.approx(row) for row in expected.reset_index().to_dict("records")]


def test_counts_filters_and_rankings_agree_with_pandas():
    rows = tools.load_csv()
    assert {row["month"]: row["count"] for row in tools.count_by(rows, "month")} == dict(SALES.month.value_counts())
    assert len(tools.filter_rows(rows, "north")) == sum(SALES.region == "North")
    assert len(tools.filter_rows(rows, "Laptop", "product", "not")) == sum(SALES["product"] != "Laptop")
    assert len(tools.filter_rows(rows, "3", "units", "below")) == sum(SALES.units < 3)
    assert [row["revenue"] for row in tools.top_rows(rows, 3)] == list(SALES.revenue.nlargest(3))


def test_a_misspelt_column_or_value_is_refused():
    with pytest.raises(ValueError, match="Use one of: date, month, region"):
        tools.total_by(tools.load_csv(), "country")
    with pytest.raises(ValueError, match="No row has 'Nroth'"):
        tools.filter_rows(tools.load_csv(), "Nroth")


def test_bars_are_in_proportion_and_a_negative_one_points_left():
    chart = tools.draw_chart([{"who": "a", "gain": 30}, {"who": "b", "gain": -10}])
    gain, loss = (
        {key: float(bar.get(key)) for key in ("x", "width")} for bar in ElementTree.XML(chart.svg).findall(".//{*}rect")
    )
    assert gain["width"] == 3 * loss["width"]
    assert loss["x"] + loss["width"] == gain["x"]


def test_text_from_the_data_stays_text():
    text = '"><b>{x}&'
    chart = tools.draw_chart([{text: text, f"{text}2": 1}], title=text)
    assert text in [node.text for node in ElementTree.XML(chart.svg).findall(".//{*}text")]
    assert "<b>" not in Path(tools.write_report(chart)).read_text(encoding="utf-8")


def test_a_summary_gets_a_chart_and_raw_rows_a_table():
    rows = tools.load_csv()
    assert "<svg" in Path(tools.write_report(tools.total_by(rows, "region"))).read_text(encoding="utf-8")
    page = Path(tools.write_report(rows)).read_text(encoding="utf-8")
    assert "<svg" not in page
    assert page.count("<tr>") == len(rows) + 1


def test_a_report_replaces_only_an_unedited_report():
    rows = [{"who": "a", "gain": 1}]
    edited = Path(tools.write_report(rows))
    edited.write_bytes(edited.read_bytes().replace(b"<h1>", b"<h1>Checked: "))
    Path("mine.html").write_text("<p>mine")
    for path in (edited, Path("mine.html")):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="name another file"):
            tools.write_report(rows, str(path))
        assert path.read_bytes() == before
