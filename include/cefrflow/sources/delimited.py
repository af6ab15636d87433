"""CSV and TSV. Every cell is a string, so `null` stays a word and `007` an id."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import polars as pl

from cefrflow.column_names import missing_column
from cefrflow.config.settings import Columns
from cefrflow.errors import InputError
from cefrflow.sources.columns import text_names
from cefrflow.sources.tables import HEADER_ROWS, MOST_FILE_BYTES, Table, below_header, header_row, require_width

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # a file that has one is refused before this
_HEAD_CHARACTERS = 1 << 20


def read_delimited(content: str, columns: Columns) -> Table:
    csv.field_size_limit(MOST_FILE_BYTES)  # an overlong text is one rejected row, not an unreadable file
    heads = {delimiter: _first_rows(content, delimiter) for delimiter in _DELIMITERS}
    headers = {mark: found for mark, rows in heads.items() if (found := header_row(rows, text_names(columns)))}
    if not headers:
        first_rows = [next(filter(any, rows), []) for rows in heads.values()]
        widest = max(first_rows, key=len)
        raise missing_column(widest, "text", columns.text)
    # A lone name such as `text;` still shows its delimiter.
    delimiter = min(headers, key=lambda mark: (headers[mark], -len(heads[mark][headers[mark].row])))
    header = headers[delimiter].row
    width = len(heads[delimiter][header])
    require_width(width)

    # In a file of one column, a comma is part of the sentence.
    delimiter = delimiter if width > 1 else _NO_DELIMITER
    lines = io.StringIO(content, newline="")
    list(islice(_rows(lines, delimiter, strict=False), header))  # titles need not be well-formed
    cells: list[str] = []
    problems: list[str | None] = []
    try:
        for row in _rows(lines, delimiter, strict=True):
            problems.append(_problem(row, width, delimiter) if len(row) > width else None)
            cells += row if len(row) == width else (row + [""] * width)[:width]
    except csv.Error as error:
        raise InputError(
            f"Row {header + len(problems) + 1} has a quotation mark that does not close its cell, so the rows cannot "
            'be told apart. Save the file from a spreadsheet, or quote the cell and write each " in it as "".'
        ) from error
    grid = pl.DataFrame({str(column): cells[column::width] for column in range(width)})
    return below_header(grid, 0, range(header + 1, header + 1 + len(problems)), problems)


def _rows(lines: io.StringIO, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _first_rows(content: str, delimiter: str) -> list[list[str]]:
    head = io.StringIO(content[:_HEAD_CHARACTERS], newline="")
    return list(islice(_rows(head, delimiter, strict=False), HEADER_ROWS))


def _problem(row: list[str], width: int, delimiter: str) -> str | None:
    if any(cell.strip() for cell in row[width:]):
        return f"the row has {len(row)} cells and the header {width}; put quotes round a cell that holds {delimiter!r}"
    return None
