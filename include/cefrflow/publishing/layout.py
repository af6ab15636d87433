"""Divides a dataset's rows among files: few enough for one commit, and so that a night rewrites little."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

from cefrflow.publishing.manifest import SHUFFLED
from cefrflow.publishing.ordering import even_ends
from cefrflow.results.lots import Lot
from cefrflow.results.tally import Tally

# Before compression. A hundred files then hold 10 GB of vectors.
BYTES_PER_FILE = 100_000_000
_YEARS_BY_MONTH, _YEARS_BY_YEAR = 3, 10
# With one more file for each of the latest finished periods and the last two, there are still under 100.
_PERIODS_WITH_TAILS = 16
_TAIL_SHARE, _WORTH_A_TAIL = 1 / 8, 200_000
_Lots = dict[int, Lot]


@dataclass(frozen=True)
class Bundle:
    """Lots that are built together, into one file or more. If one of them changes, those files are built again."""

    group: str
    lots: dict[int, Lot]
    numbers: range  # of its files, within the group

    @property
    def head(self) -> tuple[str, int]:
        return self.group, max(self.lots)


def periods(days: Collection[date], today: date) -> dict[date, str]:
    """Each day's period, as the start of its ISO date: 2027-01-04, 2026-12, 2019, or for a far-off year, 20.

    The month that the next texts will come in goes by day. Whatever the dates, there are under 80 periods.
    """
    coming = max((day for day in days if day <= today), default=min(days)) + timedelta(1)

    def period(day: date) -> str:
        if (day.year, day.month) == (coming.year, coming.month):
            return str(day)
        age = coming.year - day.year
        return str(day)[: 7 if 0 <= age < _YEARS_BY_MONTH else 4 if -1 <= age < _YEARS_BY_YEAR else 2]

    return {day: period(day) for day in days}


def bundles_of(tally: Tally, today: date, heads: Collection[tuple[str, int]] = (), *, shuffles: bool) -> list[Bundle]:
    """In the dataset's order. `heads` are those of the bundles that are published."""
    lots = {key: lot for key, lot in tally.lots.items() if lot.rows}
    if shuffles or not lots:
        return [Bundle(SHUFFLED, lots, range(_file_count(lots)))] * bool(lots)
    period, groups = periods({lot.day for lot in lots.values()}, today), defaultdict[str, _Lots](dict)
    for key, lot in lots.items():
        groups[period[lot.day]][key] = lot
    names, bundles = sorted(groups), []
    finished = [name for name in names if len(name) <= len("2026-12")]
    with_tails = {*finished[-_PERIODS_WITH_TAILS:], *names[-2:]}
    for name in names:
        runs, number = _filled(groups[name]), 0
        if name in with_tails:
            runs[-1:] = _with_tail(runs[-1], [key for group, key in heads if group == name])
        for run in runs:
            bundles.append(Bundle(name, run, range(number, number := number + _file_count(run))))
    return bundles


def file_ends(bundles: list[Bundle]) -> list[int]:
    """Where each file ends among these bundles' rows, in bytes."""
    ends = [0]
    for bundle in bundles:
        ends += [ends[-1] + end for end in even_ends(_bytes(bundle.lots), len(bundle.numbers))]
    return ends[1:]


def _filled(lots: _Lots) -> list[_Lots]:
    """Lots that are added at the end change only the last run."""
    runs: list[_Lots] = []
    held = BYTES_PER_FILE
    for key, lot in lots.items():
        if held >= BYTES_PER_FILE:
            runs, held = [*runs, {}], 0
        runs[-1][key], held = lot, held + lot.bytes
    return runs


def _with_tail(lots: _Lots, heads: list[int]) -> list[_Lots]:
    """Late rows gather in one small file after the one that is there, until they are worth a merge."""
    last = min((key for key in heads if key in lots), default=max(lots))
    head, tail = ({key: lot for key, lot in lots.items() if (key > last) == is_late} for is_late in (False, True))
    is_worth_it = _bytes(head) >= _WORTH_A_TAIL and 0 < _bytes(tail) <= _TAIL_SHARE * _bytes(head)
    return [head, tail] if is_worth_it else [lots]


def _file_count(lots: _Lots) -> int:
    return max(1, round(_bytes(lots) / BYTES_PER_FILE))


def _bytes(lots: _Lots) -> int:
    return sum(lot.bytes for lot in lots.values())
