"""Lays a summary's days out as a calendar, and finds the stretches that need a backfill."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from cefrflow.report.summary import Day

_DAYS_A_SHEET = 53 * 7
_MOST_SHEETS = 12
_SHADES = 4


@dataclass(frozen=True)
class Cell:
    on: date
    counts: Day | None
    shade: int  # from 0 for nothing done, by the share of the busiest day


@dataclass(frozen=True)
class Gap:
    first: date
    last: date
    pending: int


def cells(days: Mapping[date, Day], last: date, count: int) -> list[Cell]:
    shown = [last - timedelta(back) for back in reversed(range(min(count, last.toordinal())))]
    done = {on: days[on].done for on in shown if on in days}
    most = max([1, *done.values()])
    return [Cell(on, days.get(on), -(-_SHADES * done.get(on, 0) // most)) for on in shown]


def calendar(days: Mapping[date, Day], today: date) -> list[list[Cell]]:
    """Sheets of 53 whole weeks, counted from this week. Only those that hold something, the nearest first."""
    sunday = today.toordinal() + 6 - today.weekday()
    sheets = sorted(
        {(sunday - on.toordinal()) // _DAYS_A_SHEET for on in days} or {0}, key=lambda back: (abs(back), -back)
    )
    ends = (min(sunday - back * _DAYS_A_SHEET, date.max.toordinal()) for back in sheets[:_MOST_SHEETS])
    return [cells(days, date.fromordinal(end), _DAYS_A_SHEET) for end in ends]


def gaps(days: Mapping[date, Day]) -> list[Gap]:
    """Stretches of days with pending texts, the latest first. A day that is all done ends one."""
    held = ((on, counts.pending) for on, counts in sorted(days.items()) if counts.pending or counts.done)
    stretches = [dict(stretch) for waits, stretch in groupby(held, lambda day: day[1] > 0) if waits]
    return [Gap(min(stretch), max(stretch), sum(stretch.values())) for stretch in reversed(stretches)]
