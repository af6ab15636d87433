"""XLSX, XLS and ODS: every visible sheet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from cefrflow.errors import InputError
from cefrflow.sources.formats.ods import Marks, ods_marks
from cefrflow.sources.formats.zipped import damaged, opened_zip
from cefrflow.sources.grid import Merge, Row, tables_in
from cefrflow.sources.limits import OverLimit, require_width
from cefrflow.sources.tables import Job, Table

_STRAY = "A sheet reaches over too many cells. Delete stray cells, or split it."


def read_workbook(path: Path, job: Job) -> Iterator[Table]:
    """A sheet without the text column is a reject, and if none has it, so is the file."""
    marks: dict[str, Marks] = {}
    if is_zipfile(path):
        with opened_zip(path, job) as archive:
            marks = ods_marks(archive)
    faults: dict[str, InputError] = {}
    gave_rows = False
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            for name in names:
                try:
                    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not marks)
                    for table in _read_sheet(
                        sheet, marks[name] if marks else Marks(sheet.merged_cell_ranges or [], {}), job
                    ):
                        gave_rows = True
                        yield replace(table, part=name if len(names) > 1 else None)
                except OverLimit:
                    raise
                except InputError as error:
                    faults[name] = error
    except CalamineError as error:
        raise (InputError(_STRAY) if "Cell limit" in str(error) else damaged()) from error
    if faults and not gave_rows:
        raise next(iter(faults.values()))
    yield from (Table.unread(name, fault.message) for name, fault in faults.items())


def _read_sheet(sheet: CalamineSheet, marks: Marks, job: Job) -> Iterator[Table]:
    if not sheet.start:
        return
    require_width(sheet.width)
    job.cells.spend(sheet.width * sheet.height)
    left = sheet.start[1]
    spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, column), (bottom, _) in marks.merged:
        spans[top + 1].append((column - left, min(bottom, sheet.total_height) + 1))
    merges: dict[int, list[Merge]] = defaultdict(list)

    def rows() -> Iterator[Row]:
        given: Iterable[Any] = sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(given, 1):
            cells = [value if type(value) is str else _spelled(value) for value in values]
            for column, shown in marks.errors.get(number, ()):
                cells[column - left : column - left + 1] = [shown]
            for column, last in spans.get(number, ()):
                _note(merges, Merge(number, column, "".join(cells[column : column + 1])), range(number + 1, last + 1))
            yield number, cells, None

    yield from tables_in(rows(), job, merges if spans else None)


def _note(merges: dict[int, list[Merge]], merge: Merge, rows: Iterable[int]) -> None:
    for row in rows:
        merges[row].append(merge)


def _spelled(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.9f}".rstrip("0").removesuffix(".")
        case date() if not isinstance(value, datetime):
            return f"{value} 00:00:00"
        case CellError():
            return value.value
    return str(value)
