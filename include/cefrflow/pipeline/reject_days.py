"""Which days rejects belong to. A reject is no text, so the `texts` table cannot say."""

from collections import Counter
from collections.abc import Collection
from datetime import date

import polars as pl

from cefrflow.pipeline.readings import Reading
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store

_KEY = "reject_days"
ByFile = dict[str, dict[str, int]]


def note_reject_days(store: Store, readings: list[Reading], documents: Spool, today: date) -> None:
    """A row's own date, else the day in its file's path, else today."""
    day = pl.coalesce("date", "path_day", pl.lit(today)).cast(pl.String).alias("day")
    counted = documents.map(lambda rows: rows.filter(pl.col("reason") != ERASED_REASON).group_by("name", day).len())
    found: ByFile = {}
    for reading in readings:
        if reading.entry["problem"] and reading.entry["present"]:
            found[reading.entry["name"]] = {str(reading.day or today): 1}
        elif reading.has_rows or not reading.entry["present"]:
            found[reading.entry["name"]] = {}
    for name, on, count in counted.collect().group_by("name", "day").sum().rows():
        found[name][on] = count

    def update(saved: ByFile | None) -> ByFile | None:
        return {name: days for name, days in ((saved or {}) | found).items() if days} or ({} if saved else saved)

    store.update_state(_KEY, update)


def rejects_by_day(store: Store, files: Collection[str]) -> Counter[date]:
    days: Counter[date] = Counter()
    for name, counts in (store.read_state(_KEY) or {}).items():
        if name in files:
            days.update({date.fromisoformat(day): count for day, count in counts.items()})
    return days
