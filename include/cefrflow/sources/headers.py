"""Tells a table's header from its titles and its data."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cefrflow.models.roles import plain_name

MOST_TITLE_ROWS = 50
_LOOKS_LIKE_DATA = re.compile(r"[\d.,:/ -]+|.{60,}|.* .*[.!]", re.DOTALL)
_TOTAL = re.compile(
    r"((grand|overall|class) )?(totalt?|sum|summa|summe|gesamt(ergebnis)?|insgesamt|average|mean|median|count|antal"
    r"|anzahl|medel(värde|tal)?|(genom)?snitt|mittelwert|durchschnitt|totalsumma):?",
    re.IGNORECASE,
)


class Header(NamedTuple):
    """The least is the likeliest: a name alone in its row may be a title."""

    is_alone: bool
    row: int


def filled(cells: Iterable[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def header_row(rows: Iterable[Sequence[str]], names: set[str]) -> Header | None:
    """The first row that names the text column. But "essay" can also be a title, or a value further down."""
    headers: list[Header] = []
    widest = 0
    is_unmistakable = all(map(looks_like_data, (name.replace("_", " ") for name in names)))  # a form's question
    for index, cells in enumerate(map(filled, rows)):
        if not names.isdisjoint(map(plain_name, cells)):
            opens_table = not headers and len(cells) > widest
            if opens_table or is_unmistakable or not any(map(looks_like_data, cells)):
                headers.append(Header(is_alone=len(cells) == 1, row=index))
        widest = max(widest, len(cells))
    return min(headers, default=None)


def looks_like_data(cell: str) -> bool:
    return bool(_LOOKS_LIKE_DATA.fullmatch(cell))


def is_total(cells: Sequence[str]) -> bool:
    """Such a word, and after it nothing but numbers."""
    first, *rest = filled(cells) or [""]
    return len(cells) > 1 and bool(_TOTAL.fullmatch(first)) and not any(map(str.isalpha, "".join(rest)))


def is_import_ids(cells: Sequence[str]) -> bool:
    """The last of Qualtrics' three header rows."""
    return any(cell.startswith(('{"ImportId"', "{'ImportId'")) for cell in cells)
