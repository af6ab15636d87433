"""What every reader returns, and the limits that they share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from cefrflow.column_names import plain_name
from cefrflow.errors import InputError

MOST_FILE_BYTES = 1 << 30
MOST_UNPACKED_BYTES = 2 << 30
MOST_COLUMNS = 700
# White space as Python has it, for the patterns of polars, which leave out the four separators.
BLANK = r"\s\x1c-\x1f"
HEADER_ROWS = 50  # how far down a header may stand
_LOOKS_LIKE_DATA = re.compile(r"[\d.,:/ -]+|.* .*[.!]|.{60,}", re.DOTALL)


class Header(NamedTuple):
    """The least is the likeliest: a name alone in its row may be a title."""

    is_alone: bool
    row: int


@dataclass(frozen=True)
class Table:
    """`cells` as the file has them. `rows` gives their numbers in the file, and `problems` why one is unusable."""

    cells: pl.DataFrame
    rows: pl.Series
    problems: pl.Series
    part: str | None = None  # a sheet, or a file of a Hub dataset
    has_columns: bool = True  # False for a TXT or DOCX essay

    @classmethod
    def of(cls, cells: pl.DataFrame, rows: Sequence[int], problems: Sequence[str | None] | None = None) -> "Table":
        """Leaves out rows with nothing in them."""
        require_width(cells.width)
        faults = pl.Series("problem", problems or [None] * len(rows), pl.String)
        filled = faults.is_not_null()
        for column in cells:
            has_value = column.str.contains(r"\S") if column.dtype == pl.String else column.is_not_null()
            filled |= has_value.fill_null(False)
        return cls(cells.filter(filled), pl.Series("row", rows, pl.Int64).filter(filled), faults.filter(filled))


def require_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"The file has over {MOST_COLUMNS} columns. Delete those that are not needed.")


def require_size(size: int, limit: int = MOST_FILE_BYTES, what: str = "The file") -> None:
    if size > limit:
        raise InputError(f"{what} is over the limit of {limit >> 30} GiB. Split it.")


def header_row(rows: Iterable[Sequence[str | None]], names: set[str]) -> Header | None:
    """The first row that names the text column. But "essay" can also be a title, or a value further down."""
    headers: list[Header] = []
    widest = 0
    for index, row in enumerate(rows):
        cells = [cell.strip() for cell in row if cell and cell.strip()]
        if any(len(cell) < 200 and plain_name(cell) in names for cell in cells):
            opens_table = not headers and len(cells) > widest
            if opens_table or not any(map(_LOOKS_LIKE_DATA.fullmatch, cells)):
                headers.append(Header(is_alone=len(cells) == 1, row=index))
        widest = max(widest, len(cells))
    return min(headers, default=None)


def below_header(
    grid: pl.DataFrame, header: int, rows: Sequence[int], problems: list[str | None] | None = None
) -> Table:
    """Names the columns of a grid of strings, and drops a header that is repeated further down."""
    names: list[str] = []
    for number, cell in enumerate(grid.row(header), 1):
        name = (cell or "").strip() or f"column {number}"
        while name in names:
            name += "_"  # still the same plain name, so asking for it is refused as ambiguous
        names.append(name)
    titled = [(column, title) for column, title in zip(grid.columns, grid.row(header), strict=True) if title]
    repeated = pl.all_horizontal(pl.col(column).eq_missing(pl.lit(title)) for column, title in titled)
    body = (
        grid.select(pl.when(~repeated).then(pl.all()))
        .slice(header + 1)
        .rename(dict(zip(grid.columns, names, strict=True)))
    )
    unused = [
        name
        for name, title in zip(names, grid.row(header), strict=True)
        if not (title or "").strip() and not body[name].str.contains(r"\S").any()
    ]
    return Table.of(body.drop(unused), rows[header + 1 :], problems and problems[header + 1 :])
