from datetime import date
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cefrflow.sources.dates import order_of, parse_dates

STOCKHOLM = ZoneInfo("Europe/Stockholm")


def parse(*cells, order="auto"):
    order = order_of([pl.Series(cells)]) if order == "auto" else order
    return [parse_dates(cells, order, STOCKHOLM)[cell] for cell in cells]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-04",
        "20260304",
        "2026/3/4",
        "2026-03-04 23:59:00",
        "2026-03-04 kl. 08.15",
        "2026-03-03T23:30:00Z",
        "2026/03/03 11:30:00 PM GMT",
        "04.03.2026",
        "4. 3. 26",
        "04.03.2026 14:05 Uhr",
        "4 mars 2026",
        "onsdag den 4:e mars 2026",
        "4. März 2026",
        "March 4th, 2026 at 9:05 pm",
        "04-Mar-26",
        "Wed, 04 Mar 2026 10:00:00 +0000",
    ],
)
def test_the_usual_spellings(cell):
    assert parse(cell) == [date(2026, 3, 4)]


def test_day_and_month_are_never_guessed():
    assert "date_order" in parse("04/03/2026")[0]
    assert "date_order" in parse("04/03/2026", "13/03/2026", "03/14/2026")[0]
    assert parse("04/03/2026", "13/03/2026 10:00")[0] == parse("04/03/2026", order="day_first")[0] == date(2026, 3, 4)
    assert parse("3/4/26", "3/14/26")[0] == parse("03-04-2026", order="month_first")[0] == date(2026, 3, 4)
    assert parse("03/03/2026") == [date(2026, 3, 3)]


@pytest.mark.parametrize(
    "cell", ["26-03-04", "46085", "31.02.2026", "mars 2026", "i går", "0001-01-01", "4 mars", "4 mars 12:30"]
)
def test_anything_else_is_refused(cell):
    assert "cannot be read" in parse(cell)[0]


@given(st.text(st.sampled_from("0123456789 ./-:+TZmarspP"), max_size=25))
def test_no_cell_crashes_it(cell):
    assert isinstance(parse(cell)[0], date | str)


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        ("2026/11/23 11:05:12 PM GMT+1", 23),
        ("2026/11/23 1:15:00 AM GMT+5:30", 22),
        ("2026/11/23 4:40:09 PM PST", 24),
        ("2026/11/23 5:40:09\u202fPM EST", 23),
        ("23.11.2026 00:30 MESZ", 22),
        ("2026/11/23 9:00 PM UTC-3", 24),
    ],
)
def test_a_form_s_time_is_moved_from_its_zone(cell, day):
    assert parse(cell) == [date(2026, 11, day)]
