"""CSV and TSV. Every cell is a string, so `null` stays a word and `007` an id."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import NamedTuple, TextIO

from cefrflow.errors import InputError
from cefrflow.models.roles import missing_column
from cefrflow.sources.decoding import Opener
from cefrflow.sources.grid import Row, tables_in
from cefrflow.sources.headers import MOST_TITLE_ROWS, Header, filled, header_row
from cefrflow.sources.limits import MOST_FILE_BYTES
from cefrflow.sources.tables import Job, Table

DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # a file that has one is refused before this
_HEAD_CHARACTERS, _PIECE_CHARACTERS = 1 << 20, 1 << 16
_ADVICE = 'save the file from a spreadsheet, or quote the cell and write each " in it as ""'


class Layout(NamedTuple):
    """The least is the likeliest. A lone name such as `text;` still shows its delimiter."""

    header: Header
    narrowness: int
    delimiter: str
    rows_above: int


def read_delimited(opener: Opener, job: Job) -> Iterator[Table]:
    heads = first_rows(opener)
    if not (layout := layout_of(heads, job)):
        if widest := max((cells for rows in heads.values() for _, cells in rows[:1]), key=len, default=None):
            raise missing_column(widest, "text", job.columns.text)
        return
    width = -layout.narrowness
    delimiter = layout.delimiter if width > 1 else _NO_DELIMITER  # in one column, a comma is part of the sentence
    with opener() as lines:
        deque(
            islice(_reader(iter(lines.readline, ""), delimiter), layout.rows_above), 0
        )  # titles need not be well-formed
        yield from tables_in(_rows(lines, delimiter, width, layout.rows_above + 1), job)


def first_rows(opener: Opener) -> dict[str, list[tuple[int, list[str]]]]:
    """Under each delimiter, the first that are not empty, each with the number of rows above it."""
    csv.field_size_limit(MOST_FILE_BYTES)  # an overlong text is one rejected row, not an unreadable file
    with opener() as file:
        head = file.read(_HEAD_CHARACTERS)
    rows = {delimiter: enumerate(_reader(io.StringIO(head, newline=""), delimiter)) for delimiter in DELIMITERS}
    return {mark: list(islice((row for row in rows[mark] if filled(row[1])), MOST_TITLE_ROWS + 1)) for mark in rows}


def layout_of(heads: dict[str, list[tuple[int, list[str]]]], job: Job) -> Layout | None:
    layouts = []
    for delimiter, rows in heads.items():
        if header := header_row((cells for _, cells in rows), job.text_names):
            above, cells = rows[header.row]
            layouts.append(Layout(header._replace(row=above), -len(cells), delimiter, above))
    return min(layouts, default=None)


def _reader(lines: Iterator[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _rows(file: TextIO, delimiter: str, width: int, first: int) -> Iterator[Row]:
    while lines := file.readlines(_PIECE_CHARACTERS):
        try:
            plain = list(_reader(iter(lines), delimiter, strict=True))
        except csv.Error:
            plain = []
        if len(plain) == len(lines):
            rows: list[Row] = list(zip(count(first), plain, repeat(None)))
        else:
            rows = list(_careful_rows(deque(lines), file, delimiter, width, first))
        first += len(rows)
        yield from rows


def _careful_rows(lines: deque[str], rest: TextIO, delimiter: str, width: int, first: int) -> Iterator[Row]:
    """Those that start in `lines`. A stray quotation mark costs its own row, if the lines after it are plainly rows."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := lines.popleft() if lines else rest.readline():
            taken.append(line)
            yield line

    reader, number = _reader(feed(), delimiter, strict=True), first
    while lines:
        taken.clear()
        try:
            cells = next(reader)
            rows = _joined(taken, delimiter) if _are_rows(taken, delimiter, width, ended=True) else [(cells, None)]
        except csv.Error as error:
            if len(taken) > 1 and not _are_rows(taken, delimiter, width, ended=False):
                raise InputError(
                    f"Row {number} has a quotation mark that does not close its cell, so the rows cannot be told "
                    f"apart. To mend it, {_ADVICE}."
                ) from error
            lines.extendleft(reversed(taken[1:]))
            reader, rows = _reader(feed(), delimiter, strict=True), [_unquoted(taken[0], delimiter, width)]
        for cells, problem in rows:
            yield number, cells, problem
            number += 1


def _joined(lines: list[str], delimiter: str) -> list[tuple[list[str], str | None]]:
    """Each is a reject with its cells, by which it keeps a text that it gave before the closing mark came."""
    problem = f"a quotation mark joins lines that look like rows of their own; {_ADVICE}"
    later = (next(_reader(iter([line]), delimiter)) for line in lines[1:])
    return [([], problem), *((cells, problem if cells else None) for cells in later)]


def _unquoted(line: str, delimiter: str, width: int) -> tuple[list[str], str | None]:
    """TSV and single columns are often written with no quoting at all."""
    cells = line.rstrip("\r\n").split(delimiter)
    if delimiter in ("\t", _NO_DELIMITER) and len(cells) == width and sum(cell[:1] == '"' for cell in cells) == 1:
        return cells, None
    return [], f"a quotation mark does not close its cell; {_ADVICE}"


def _are_rows(lines: list[str], delimiter: str, width: int, *, ended: bool) -> bool:
    """Whether the lines of one record each have a row's cells. In prose, a space follows a comma."""
    if len(lines) < 2 or width < 2:
        return False
    separator = re.compile(re.escape(delimiter) + ("(?! )" if delimiter in ",;" else ""))
    first = separator.split(lines[0].rstrip("\r\n"))
    if len(first) < width:
        return False
    other = -1 if first[0].startswith('"') else 0
    rows = (separator.split(line.rstrip("\r\n")) for line in lines[1:] if line.strip())
    return all(
        (len(cells) == width or (len(cells) > width and not ended)) and _shape(cells[other]) == _shape(first[other])
        for cells in rows
    )


def _shape(cell: str) -> tuple[bool, bool]:
    return bool(cell.strip()), cell.strip('" ')[:1].isdigit()
