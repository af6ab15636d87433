"""Divides a dataset's rows among files: few enough for one commit, and so that a night rewrites little."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from cefrflow.publishing.manifest import DataFile

# Before compression. A hundred files then hold 10 GB of vectors.
BYTES_PER_FILE = 100_000_000
_YEARS_BY_MONTH, _YEARS_BY_YEAR = 3, 10
# With one more file for each of the latest finished periods, there are still under 100.
_PERIODS_WITH_TAILS = 16
_TAIL_SHARE, _WORTH_A_TAIL = 1 / 8, 200_000


def periods(days: pl.Series, today: date) -> pl.Series:
    """Each day's period, as the start of its ISO date: 2027-01-04, 2026-12, 2019, or for a far-off year, 20.

    The month that the next texts will come in goes by day. Whatever the dates, there are under 80 periods.
    """
    distinct = days.unique().to_list()
    coming = max((day for day in distinct if day <= today), default=min(distinct)) + timedelta(1)

    def period(day: date) -> str:
        if (day.year, day.month) == (coming.year, coming.month):
            return str(day)
        age = coming.year - day.year
        return str(day)[: 7 if 0 <= age < _YEARS_BY_MONTH else 4 if -1 <= age < _YEARS_BY_YEAR else 2]

    return days.replace_strict(distinct, list(map(period, distinct)), return_dtype=pl.String)


def file_lengths(rows: pl.DataFrame, published: Sequence[DataFile]) -> dict[str, list[int]]:
    """For each period, how many rows go in each of its files. `rows` are in order, with their `group` and `bytes`."""
    sizes = {
        group: each["bytes"] for (group,), each in rows.select("group", "bytes").group_by("group", maintain_order=True)
    }
    finished = [group for group in sizes if len(group) <= len("2026-12")]
    lengths = {group: _by_bytes(row_bytes) for group, row_bytes in sizes.items()}
    for group in finished[-_PERIODS_WITH_TAILS:]:
        before = [file.rows for file in published if file.group == group]
        lengths[group] = _with_tail(sizes[group], before, len(lengths[group])) or lengths[group]
    return lengths


def _by_bytes(row_bytes: pl.Series) -> list[int]:
    """Rows that are added at the end change only the last file."""
    return ((row_bytes.cum_sum() - row_bytes) // BYTES_PER_FILE).rle().struct.field("len").to_list()


def _with_tail(row_bytes: pl.Series, before: list[int], fewest: int) -> list[int] | None:
    """Late rows gather in one small file after those that are there, until they are worth a merge."""
    for kept in (before[:-1], before):
        head, tail = int(row_bytes[: sum(kept)].sum()), int(row_bytes[sum(kept) :].sum())
        if head >= _WORTH_A_TAIL and 0 < tail <= _TAIL_SHARE * min(head, BYTES_PER_FILE) and len(kept) <= fewest:
            return [*kept, len(row_bytes) - sum(kept)]
    return None
