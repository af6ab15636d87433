"""Rows of cells as tables: under their header, and under each new one that comes further down."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from cefrflow.models.roles import missing_column, plain_name
from cefrflow.sources.batches import BATCH_BYTES
from cefrflow.sources.headers import MOST_TITLE_ROWS, filled, header_row, is_import_ids, is_total, looks_like_data
from cefrflow.sources.limits import MOST_COLUMNS, require_length, require_width
from cefrflow.sources.tables import Job, Table

Row = tuple[int, list[str], str | None]  # its number, its cells, and why it is unusable
_ROWS_IN_VIEW = 5  # ahead of a possible header, and above a table's end
_CHUNK_ROWS = 256
_UNSURE = "the row may be a header or an answer; if it is a header, leave an empty row above it"
_CELLS = itemgetter(1)
_CELL_BYTES = 64  # a short string in Python


class Merge(NamedTuple):
    """What a cell that is merged downwards shows in a later row."""

    first_row: int
    column: int
    value: str


def tables_in(rows: Iterator[Row], job: Job, merges: Mapping[int, list[Merge]] | None = None) -> Iterator[Table]:
    head = list(islice(_filled_rows(rows, 0, job), MOST_TITLE_ROWS + 1))
    if not (header := header_row(map(_CELLS, head), job.text_names)):
        if head:
            raise missing_column(head[0][1], "text", job.columns.text)
        return
    block = _Block(head[header.row], job, merges or {})
    for chunk, following in pairwise(chain([head[header.row + 1 :]], _chunks(rows), [[]])):
        if not block.add_if_plain(chunk):
            unsure = list(_filled_rows(chunk, block.width, job))
            for at, row in enumerate(unsure, 1):
                ends = block.may_end_at([row[1]]) and block.ends_at(row, [*unsure[at : at + _ROWS_IN_VIEW], *following])
                if ends:
                    yield from block.finish(before_header=True)
                    block = _Block(row, job, merges or {})
                else:
                    block.add([(*row[:2], _UNSURE) if ends is None else row])
        if block.size >= 2 * BATCH_BYTES:
            yield from block.take(len(block.rows) - _ROWS_IN_VIEW)
    yield from block.finish()


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    return iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])


def _filled_rows(rows: Iterable[Row], width: int, job: Job) -> Iterator[Row]:
    """A short row counts as the cells that it leaves out, or there would be no end to them."""
    for number, cells, problem in rows:
        require_length(number)
        job.cells.spend(8 * max(0, width - len(cells)))
        width = max(width, min(len(cells), MOST_COLUMNS))
        if problem or any(map(str.strip, cells)):
            yield number, cells, problem


class _Block:
    """The rows under one header."""

    def __init__(self, header: Row, job: Job, merges: Mapping[int, list[Merge]]) -> None:
        self._top, self._titles, _ = header
        self.width = len(self._titles)
        require_width(self.width)
        self._job, self._merges, self._last = job, merges, self._top
        self._names = list(map(plain_name, self._titles))
        self._text_at = [column for column, name in enumerate(self._names) if name in job.text_names]
        self._spellings = {title.lower() for title in filled(self._titles)} | job.text_names
        self._spellings |= {f"\ufeff{spelling}" for spelling in self._spellings}  # where two files were joined
        self.rows: list[Row] = []
        self.size = 0

    def may_end_at(self, rows: list[list[str]]) -> bool:
        return not self._spellings.isdisjoint(map(str.lower, map(str.strip, chain.from_iterable(rows))))

    def add_if_plain(self, chunk: list[Row]) -> bool:
        """Nearly all chunks are, and they need no look at each row."""
        rows = list(map(_CELLS, chunk))
        is_plain = self._last > self._top + 2 and set(map(len, rows)) == {self.width} and all(map(any, rows))
        if is_plain := is_plain and not self.may_end_at(rows):
            self.add(chunk)
        return is_plain

    def add(self, rows: list[Row]) -> None:
        self._last, cells, _ = rows[-1]
        self.rows += rows
        self.size += sum(map(len, chain.from_iterable(map(_CELLS, rows)))) + _CELL_BYTES * (self.width + 2) * len(rows)
        if self._last <= self._top + 2 and is_import_ids(cells):
            self.rows.clear()

    def ends_at(self, row: Row, rest: list[Row]) -> bool | None:
        """Whether the row is a header. A cell that says "text" may also be a value, and None if there is no telling."""
        number, cells, _ = row
        names, known = list(map(plain_name, cells)), set(filter(None, self._names))
        given = set(filter(None, names))
        if given == known or sum(not name.isdigit() for name in given & known) > 1:
            return True
        if len(given) < 2 or any(map(looks_like_data, filled(cells))):
            return False
        text_at = next((column for column, name in enumerate(names) if name in self._job.text_names), None)
        if text_at is None or not self._text_at or text_at in self._text_at:
            is_unsure = text_at is not None and names[text_at] in known
            return number > self._last + 1 or (None if is_unsure else False)
        below = list(map(_CELLS, rest[:_ROWS_IN_VIEW]))
        there, here = (sum(len(row[at]) for row in below if at < len(row)) for at in (text_at, self._text_at[0]))
        return there > here

    def finish(self, *, before_header: bool = False) -> Iterator[Table]:
        if before_header and self.width > 1 and len(self.rows) > 1:
            number, cells, _ = self.rows[-1]
            if len(filled(cells)) == 1 and number > self.rows[-2][0] + 1:
                self.rows[-1] = number, cells, "the row stands alone above a header, so it may be a title"
        while self.rows and is_total(self.rows[-1][1]):
            self.rows.pop()
        return self.take(len(self.rows))

    def take(self, count: int) -> Iterator[Table]:
        if count <= 0:
            return
        (numbers, rows, problems), self.rows, self.size = zip(*self.rows[:count], strict=True), self.rows[count:], 0
        if not self._text_at:
            yield from self._without_text(numbers)
            return
        width = self.width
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
