"""What calamine does not tell of an ODS: which cells are merged, and which hold an error."""

from typing import NamedTuple
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_KIND = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"


class Marks(NamedTuple):
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # first and last cell, from 0
    errors: dict[int, list[tuple[int, str]]]  # by row number: the column, and what it shows


def ods_marks(archive: ZipFile) -> dict[str, Marks]:
    """By sheet. Empty for any other kind of workbook."""
    if "content.xml" not in archive.namelist():
        return {}
    found, marks, row = {}, Marks([], {}), 0
    with archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                _note_row(marks, element, row)
                row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
                element.clear()
            elif element.tag == f"{_TABLE}table":
                found[element.get(f"{_TABLE}name", "")], marks, row = marks, Marks([], {}), 0
    return found


def _note_row(marks: Marks, cells: Element, row: int) -> None:
    column = 0
    for cell in cells:
        if (span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            marks.merged.append(((row, column), (row + span - 1, column)))
        if cell.get(_KIND) == "error":
            marks.errors.setdefault(row + 1, []).append((column, "".join(cell.itertext()).strip()))
        column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
