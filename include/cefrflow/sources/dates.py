"""Dates in their usual spellings. Never guesses between day and month."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from zoneinfo import ZoneInfo

from cefrflow.config.settings import DateOrder

_MONTHS = (
    "january januari januar jänner, february februari februar, march mars märz mrz, april, may maj mai, june juni, "
    "july juli, august augusti, september, october oktober, november, december dezember"
)
_TIME = re.compile(
    r"(?:,? (?:kl\.? |um |at )?|T)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.]\d\d(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)?(?: uhr)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$",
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


def parse_dates(cells: Iterable[str], order: DateOrder, zone: ZoneInfo) -> dict[str, date | str]:
    """Each spelling's day, or the reason that it has none. One 31/01 settles the order for its whole file."""
    days: dict[str, date | str] = {}
    spellings = []
    for cell in cells:
        try:
            days[cell] = _local_day(datetime.fromisoformat(cell), zone)
        except (ValueError, OverflowError):
            spellings.append(cell)
    if order == "auto":
        pairs = [found for cell in spellings if (found := _EITHER_ORDER.fullmatch(_TIME.sub("", cell)))]
        day_first, month_first = (any(int(pair[place]) > 12 for pair in pairs) for place in (1, 2))
        order = "auto" if day_first == month_first else "day_first" if day_first else "month_first"
    for cell in spellings:
        days[cell] = _UNREADABLE
        with suppress(ValueError, OverflowError):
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
    offset = "Z" if time["zone"].isalpha() else time["zone"]
    return _local_day(datetime.fromisoformat(f"{day}T{hour:02}:{time['minute']}{offset}"), zone)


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
