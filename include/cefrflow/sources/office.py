"""Excel workbooks and Word documents."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from cefrflow.column_names import missing_column
from cefrflow.config.settings import Columns
from cefrflow.errors import InputError
from cefrflow.sources.columns import text_names
from cefrflow.sources.tables import (
    HEADER_ROWS,
    MOST_UNPACKED_BYTES,
    Table,
    below_header,
    header_row,
    require_size,
    require_width,
)

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
# Deleted and moved-away text, a second copy of each text box, and paragraph settings.
_NOT_SHOWN = {"del", "moveFrom", "Fallback", "pPr"}
_SPELLED = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_MOST_CELLS = 50_000_000


def read_workbook(data: bytes, columns: Columns) -> list[Table]:
    """Every visible sheet that has the text column."""
    import fastexcel

    with _unpack(data) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                _require_compact(archive.read(name))
    try:
        workbook = fastexcel.read_excel(data)
        # With a header row or guessed types, fastexcel turns cells that do not fit the guess into nulls.
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in workbook.sheet_names
        ]
        grids = {sheet.name: sheet.to_polars() for sheet in sheets if sheet.visible == "visible"}
    except fastexcel.FastExcelError as error:
        raise _damaged() from error
    tables = []
    for name, grid in grids.items():
        if header := header_row(grid.head(HEADER_ROWS).rows(), text_names(columns)):
            table = below_header(grid, header.row, range(1, grid.height + 1))
            tables.append(replace(table, part=name if len(grids) > 1 else None))
    rows = (row for grid in grids.values() for row in grid.head(HEADER_ROWS).rows())
    if not tables and (first := next(filter(any, rows), None)):
        raise missing_column(first, "text", columns.text)
    return tables


def read_document(data: bytes) -> str:
    """The body with tracked changes applied. Page headers are left out, since a pupil's name is often there."""
    with _unpack(data) as archive:
        main = next((name for name in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", name)), "")
        try:
            return _text_of(ElementTree.fromstring(archive.read(main)))
        except (KeyError, ElementTree.ParseError) as error:
            raise _damaged() from error


def _text_of(element: ElementTree.Element) -> str:
    """The DOCX libraries either drop tables and insertions, or spell out pictures, links and footnote marks."""
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    return "" if tag in _NOT_SHOWN else "".join(map(_text_of, element)) + _SPELLED.get(tag, "")


def _unpack(data: bytes) -> ZipFile:
    try:
        archive = ZipFile(io.BytesIO(data))
    except BadZipFile as error:
        raise _damaged() from error
    require_size(sum(member.file_size for member in archive.infolist()), MOST_UNPACKED_BYTES, "Unpacked, the file")
    return archive


def _require_compact(sheet: bytes) -> None:
    """The reader fills a grid out to the farthest cell, so one stray cell could take all memory."""
    letters, last_row = b"A", 0
    for cell in _FILLED_CELL.finditer(sheet):
        if (len(cell[1]), cell[1]) > (len(letters), letters):
            letters = cell[1]
        last_row = int(cell[2])
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    require_width(width)
    if width * last_row > _MOST_CELLS:
        raise InputError(f"A sheet spans over {_MOST_CELLS:,} cells. Delete stray cells, or split it.")


def _damaged() -> InputError:
    return InputError("The file is damaged, incomplete or protected by a password. Open it and save it again.")
