"""Divides a dataset's rows among files: few enough for one commit, and so that a night rewrites little."""

from datetime import date

import polars as pl

# Before compression. A hundred files then hold 10 GB of vectors.
BYTES_PER_FILE = 100_000_000
_YEARS_BY_MONTH, _YEARS_BY_YEAR = 3, 10


def periods(days: pl.Series, today: date) -> pl.Series:
    """Each day's period, as the start of its ISO date: 2027-01-04, 2026-12, 2019, or for a far-off year, 20.

    The month of the latest text is unfinished, and goes by day. Whatever the dates, there are under 80 periods.
    """
    distinct = days.unique().to_list()
    latest = max((day for day in distinct if day <= today), default=min(distinct))

    def period(day: date) -> str:
        if (day.year, day.month) == (latest.year, latest.month):
            return str(day)
        age = latest.year - day.year
        return str(day)[: 7 if 0 <= age < _YEARS_BY_MONTH else 4 if -1 <= age < _YEARS_BY_YEAR else 2]

    return days.replace_strict(distinct, list(map(period, distinct)), return_dtype=pl.String)


def file_lengths(row_bytes: pl.Series) -> list[int]:
    """How many of a period's rows go in each file. Rows that are added at the end change only the last."""
    return ((row_bytes.cum_sum() - row_bytes) // BYTES_PER_FILE).rle().struct.field("len").to_list()
