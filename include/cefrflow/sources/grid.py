"""Rows of cells as tables: under their header, and under each new one that comes further down."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, tee
from typing import NamedTuple

import polars as pl

from cefrflow.batches import BATCH_BYTES
from cefrflow.column_names import missing_column, plain_name
from cefrflow.sources.headers import MOST_TITLE_ROWS, filled, header_row, is_import_ids, is_total, looks_like_data
from cefrflow.sources.limits import require_length, require_width
from cefrflow.sources.tables import Job, Table

Row = tuple[int, list[str], str | None]  # its number, its cells, and why it is unusable
_ROWS_IN_VIEW = 5  # ahead of a possible header, and above a table's end
_CELL_BYTES = 64  # a short string in Python


class Merge(NamedTuple):
    """What a cell that is merged downwards shows in a later row."""

    first_row: int
    column: int
    value: str


def tables_in(rows: Iterator[Row], job: Job, merges: Mapping[int, list[Merge]] | None = None) -> Iterator[Table]:
    rows = _filled_rows(rows, job)
    head = list(islice(rows, MOST_TITLE_ROWS + 1))
    if not (header := header_row((cells for _, cells, _ in head), job.text_names)):
        if head:
            raise missing_column(head[0][1], "text", job.columns.text)
        return
    block, (rows,) = _Block(head[header.row], job, merges or {}), tee(chain(head[header.row + 1 :], rows), 1)
    for row in rows:
        if not block.spellings.isdisjoint(map(str.lower, map(str.strip, row[1]))) and block.ends_at(row, rows):
            yield from block.finish(before_header=True)
            block = _Block(row, job, merges or {})
        elif block.add(row) >= 4 * BATCH_BYTES:
            yield from block.take(len(block.rows) - _ROWS_IN_VIEW)
    yield from block.finish()


def _filled_rows(rows: Iterator[Row], job: Job) -> Iterator[Row]:
    """An empty row counts as the cells that it leaves out, or there would be no end to them."""
    width = 1
    for row in rows:
        if (missing := width - len(row[1])) > 0:
            job.cells.spend(8 * missing)
        elif missing:
            width = len(row[1])
        if row[2] or any(map(str.strip, row[1])):
            yield row
        else:
            require_length(row[0])


class _Block:
    """The rows under one header."""

    def __init__(self, header: Row, job: Job, merges: Mapping[int, list[Merge]]) -> None:
        self._top, self._titles, _ = header
        require_width(len(self._titles))
        self._job, self._merges, self._last = job, merges, self._top
        self._names = list(map(plain_name, self._titles))
        self._text_at = [column for column, name in enumerate(self._names) if name in job.text_names]
        # A row with none of these is no header, which is quick to see.
        self.spellings = {title.lower() for title in filled(self._titles)} | job.text_names
        self.spellings |= {f"\ufeff{spelling}" for spelling in self.spellings}  # where two files were joined
        self.rows: list[Row] = []
        self._size = 0

    def add(self, row: Row) -> int:
        """Returns the bytes that it holds now."""
        self._last, cells, _ = row
        if self._last - self._top <= 2 and is_import_ids(cells):
            self.rows.clear()
        else:
            self.rows.append(row)
            self._size += sum(map(len, cells)) + _CELL_BYTES * (len(self._titles) + 2)
        return self._size

    def ends_at(self, row: Row, rest: Iterator[Row]) -> bool:
        """Whether the row is a header. A cell that says "text" may also be a value."""
        number, cells, _ = row
        names, known = list(map(plain_name, cells)), set(filter(None, self._names))
        given = set(filter(None, names))
        if given == known or sum(not name.isdigit() for name in given & known) > 1:
            return True
        if len(given) < 2 or any(map(looks_like_data, filled(cells))):
            return False
        text_at = next((column for column, name in enumerate(names) if name in self._job.text_names), None)
        if text_at is None or not self._text_at or text_at in self._text_at:
            return number > self._last + 1 or (text_at is not None and names[text_at] in known)
        below = [cells for _, cells, _ in islice(tee(rest)[1], _ROWS_IN_VIEW)]
        there, here = (sum(len(row[at]) for row in below if at < len(row)) for at in (text_at, self._text_at[0]))
        return there > here

    def finish(self, *, before_header: bool = False) -> Iterator[Table]:
        if before_header and len(self._titles) > 1 and len(self.rows) > 1:
            number, cells, _ = self.rows[-1]
            if len(filled(cells)) == 1 and number > self.rows[-2][0] + 1:
                self.rows[-1] = number, cells, "the row stands alone above a header, so it may be a title"
        while self.rows and is_total(self.rows[-1][1]):
            self.rows.pop()
        return self.take(len(self.rows))

    def take(self, count: int) -> Iterator[Table]:
        if count <= 0:
            return
        (numbers, rows, problems), self.rows, self._size = zip(*self.rows[:count], strict=True), self.rows[count:], 0
        if not self._text_at:
            yield from self._without_text(numbers)
            return
        width = len(self._titles)
        surplus = f"the row has more cells than the header's {width}; put quotes round a cell that holds the separator"
        faults = [
            problem or (surplus if len(cells) > width and filled(cells[width:]) else None)
            for cells, problem in zip(rows, problems, strict=True)
        ]
        even = [cells if len(cells) == width else (cells + [""] * width)[:width] for cells in rows]
        table = Table.of(self._frame(even), numbers, faults)
        yield table.with_cells(self._frame(list(map(self._unmerged, numbers, even)))) if self._merges else table

    def _without_text(self, numbers: tuple[int, ...]) -> Iterator[Table]:
        table = Table.of(pl.DataFrame({"text": [""] * len(numbers)}), numbers)
        reason = f"the header in row {self._top} has no text column"
        yield replace(table, has_columns=False).rejecting(table.rows.is_not_null(), reason)

    def _unmerged(self, number: int, cells: list[str]) -> list[str]:
        """An answer is not repeated for each row that it spans."""
        shown = {merge.column: merge.value for merge in self._merges.get(number, ()) if merge.first_row > self._top}
        return [cell if at in self._text_at else shown.get(at, cell) for at, cell in enumerate(cells)]

    def _frame(self, rows: list[list[str]]) -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        for number, (title, cells) in enumerate(zip(self._titles, zip(*rows, strict=True), strict=True), 1):
            name = title.strip().removeprefix("\ufeff") or f"column {number}"
            while name in columns:
                name += "_"  # still the same plain name, so asking for it is refused as ambiguous
            if title.strip() or filled(cells):
                columns[name] = pl.Series(cells, dtype=pl.String)
        return pl.DataFrame(columns)
