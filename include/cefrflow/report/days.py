"""Lays a summary's days out as a calendar, and finds the stretches that need a backfill."""

from calendar import monthrange
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from cefrflow.report.summary import Day

_FEWEST_MONTHS, _MOST_MONTHS = 6, 120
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


def latest(days: Mapping[date, Day], today: date, count: int) -> list[Cell]:
    return _cells(days, [today - timedelta(back) for back in reversed(range(count))])


def calendar(days: Mapping[date, Day], today: date) -> list[list[Cell]]:
    """The last few months, and the nearest others that hold something. The latest comes first."""
    now = _month(today)
    months = {*range(now - _FEWEST_MONTHS + 1, now + 1), *map(_month, days)}
    nearest = sorted(months, key=lambda month: abs(month - now))[:_MOST_MONTHS]
    shown = _cells(days, (on for month in sorted(nearest, reverse=True) for on in _days_of(month)))
    return [list(cells) for _, cells in groupby(shown, lambda cell: _month(cell.on))]


def gaps(days: Mapping[date, Day]) -> list[Gap]:
    """Stretches of days with pending texts, the latest first. A day that is all done ends one."""
    held = ((on, counts.pending) for on, counts in sorted(days.items()) if counts.pending or counts.done)
    stretches = [dict(stretch) for waits, stretch in groupby(held, lambda day: day[1] > 0) if waits]
    return [Gap(min(stretch), max(stretch), sum(stretch.values())) for stretch in reversed(stretches)]


def for_picking(days: Mapping[date, Day]) -> dict[str, list[int]]:
    return {str(on): [counts.done, counts.pending, counts.rejected] for on, counts in days.items()}


def _cells(days: Mapping[date, Day], shown: Iterable[date]) -> list[Cell]:
    done = {on: days[on].done if on in days else 0 for on in shown}
    most = max([1, *done.values()])
    return [Cell(on, days.get(on), -(-_SHADES * count // most)) for on, count in done.items()]


def _month(on: date) -> int:
    return 12 * on.year + on.month - 1


def _days_of(month: int) -> list[date]:
    first = date(month // 12, month % 12 + 1, 1)
    return [first + timedelta(later) for later in range(monthrange(first.year, first.month)[1])]
