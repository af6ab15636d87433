"""Dates in their usual spellings. Never guesses between day and month."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.sources import DateOrder

_MONTHS = (
    "january januari januar jänner, february februari februar, march mars märz mrz, april, may maj mai, june juni, "
    "july juli, august augusti, september, october oktober, november, december dezember"
)
# Hours east of UTC. CST, BST and AST are taken as in English usage. IST is as often Irish or Israeli as Indian.
_ZONES: dict[str, float] = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "bst": 1,
    "cet": 1,
    "mez": 1,
    "cest": 2,
    "mesz": 2,
    "eet": 2,
}
_ZONES |= {"oez": 2, "eest": 3, "oesz": 3, "ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5}
_ZONES |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10}
_MOST_CHARACTERS = 100
_TIME = re.compile(
    r"(?:,? (?:kl\.? |um |at )?|T)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.]\d\d(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)?(?: uhr)? ?"
    rf"(?P<zone>(?:utc|gmt)?(?P<sign>[+\u2212-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?|{'|'.join(_ZONES)})?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d\d?)[-/. ]+(\d\d?)\.?")
_DOTTED = re.compile(r"(\d\d?)\. ?(\d\d?)\. ?(\d{4}|\d\d)")
# With dashes a two-digit year could stand at either end.
_EITHER_ORDER = re.compile(r"(\d\d?)[-/](\d\d?)(?:[-/ ]+(\d{4})|/(\d\d))")
_UNREADABLE = (
    "the date cannot be read; write it as 2027-01-31, or in a spreadsheet format it as a date and not a number"
)
AMBIGUOUS = "the date could be day/month or month/day; set the source's date_order to day_first or month_first"


def needs_order(cells: pl.Series) -> pl.Series:
    return cells.str.contains(rf"(?s)^\d\d?[-/].{{0,{_MOST_CHARACTERS}}}$")


def order_of(columns: Iterable[pl.Series]) -> DateOrder:
    """One 31/01 settles the order for its whole file."""
    day_first = month_first = False
    for cells in columns:
        for cell in cells.filter(needs_order(cells)).unique():
            if pair := _EITHER_ORDER.fullmatch(_TIME.sub("", " ".join(cell.split()))):
                day_first, month_first = day_first or int(pair[1]) > 12, month_first or int(pair[2]) > 12
    return "auto" if day_first == month_first else "day_first" if day_first else "month_first"


def parse_dates(cells: Iterable[str], order: DateOrder, zone: ZoneInfo) -> dict[str, date | str]:
    """Each spelling's day, or the reason that it has none."""
    days: dict[str, date | str] = {}
    spellings = []
    for cell in cells:
        try:
            days[cell] = _local_day(datetime.fromisoformat(cell), zone)
        except (ValueError, OverflowError):
            spellings.append(cell)
    for cell in spellings:
        days[cell] = _UNREADABLE
        with suppress(ValueError, OverflowError):
            if len(cell) <= _MOST_CHARACTERS:
                days[cell] = _parse(" ".join(cell.split()), order, zone)
    return {
        cell: _UNREADABLE if isinstance(day, date) and not 1900 <= day.year < 2200 else day
        for cell, day in days.items()
    }


def _local_day(moment: datetime, zone: ZoneInfo) -> date:
    return (moment.astimezone(zone) if moment.tzinfo else moment).date()


def _parse(cell: str, order: DateOrder, zone: ZoneInfo) -> date | str:
    if day := _parse_day(cell, order):  # first, because 1.02.27 also looks like a time
        return day
    time = _TIME.search(cell)
    day = _parse_day(cell[: time.start()], order) if time else None
    if not (time and time["zone"] and isinstance(day, date)):
        return day or _UNREADABLE
    hour = int(time["hour"]) % 12 + 12 * (time["half"].lower() == "pm") if time["half"] else int(time["hour"])
    if time["sign"]:
        offset = (int(time["hours"]) + int(time["minutes"] or 0) / 60) * (1 if time["sign"] == "+" else -1)
    else:
        offset = _ZONES[time["zone"].lower()]
    stated = timezone(timedelta(hours=offset))
    return _local_day(datetime(day.year, day.month, day.day, hour, int(time["minute"]), tzinfo=stated), zone)


def _parse_day(spelled: str, order: DateOrder) -> date | str | None:
    if found := _YEAR_FIRST.fullmatch(spelled):
        return date(*map(int, found.groups()))
    if found := _DOTTED.fullmatch(spelled):
        return date(_year(found[3]), int(found[2]), int(found[1]))
    if found := _EITHER_ORDER.fullmatch(spelled):
        day, month = int(found[1]), int(found[2])
        if order == "auto" and day != month and max(day, month) <= 12:
            return AMBIGUOUS
        if order == "month_first" or (order == "auto" and month > 12):
            day, month = month, day
        return date(_year(found[3] or found[4]), month, day)
    return _parse_named_month(spelled)


def _parse_named_month(spelled: str) -> date | None:
    words = re.findall(r"[^\W\d]{3,}", spelled.casefold())
    months = [
        number
        for number, names in enumerate(_MONTHS.split(","), 1)
        if any(name.startswith(word) for name in names.split() for word in words)
    ]
    numbers = re.findall(r"\d+", spelled)
    if len(months) != 1 or len(numbers) != 2:
        return None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return date(_year(year), months[0], int(day))


def _year(digits: str) -> int:
    return datetime.strptime(digits, "%y" if len(digits) == 2 else "%Y").year
