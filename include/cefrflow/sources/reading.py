"""A file to tables, by its suffix. It trusts nothing to end or to fit in memory, so `reader_process` runs it."""

import gzip
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from tempfile import NamedTemporaryFile

from cefrflow.config.sources import Columns
from cefrflow.errors import InputError, is_out_of_room
from cefrflow.sources.batches import row_bytes
from cefrflow.sources.decoding import decoded
from cefrflow.sources.formats.archive import read_archive
from cefrflow.sources.limits import Allowance, require_length
from cefrflow.sources.mending import mended
from cefrflow.sources.tables import Job, Table

_FORMATS = "CSV, TSV, XLSX, XLS, ODS, JSON, JSON Lines, Parquet, TXT, DOCX, ODT, RTF, PDF, HTML or ZIP"
# By name, so that only the libraries that are needed are loaded.
_OF_BYTES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook:read_workbook"),
    **{f".{kind}": f"{kind}:read_{kind}" for kind in ("parquet", "docx", "odt", "rtf", "pdf")},
}
_OF_TEXT = {
    **dict.fromkeys((".csv", ".tsv"), "delimited:read_delimited"),
    **dict.fromkeys((".jsonl", ".ndjson"), "records:read_lines"),
    **dict.fromkeys((".html", ".htm"), "web_page:read_web_page"),
    ".json": "records:read_records",
    ".txt": "plain:read_plain",
}
_MOST_LAYERS = 3  # of ZIP and gzip


def read_file(name: str, path: Path, columns: Columns, encoding: str | None, scratch: Path) -> Iterator[Table]:
    size, rows = path.stat().st_size, 0
    job = Job(columns, encoding, scratch, packed=Allowance(size), cells=Allowance(size))
    for table in _read(name, path, job):
        job.cells.spend(int(row_bytes(table.cells).sum()) - 15 * table.cells.height * table.cells.width)
        require_length(rows := rows + len(table.rows))
        if len((table := mended(table, columns)).rows):
            yield table


def _read(name: str, path: Path, job: Job, layers: int = 0) -> Iterator[Table]:
    try:
        yield from _reader(PurePosixPath(name.lower()), layers)(path, job)
    except (InputError, MemoryError, ImportError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # the bytes can be at fault in too many ways to list, Rust's panics among them
        if is_out_of_room(error):
            raise
        raise InputError(f"The file is damaged or incomplete ({type(error).__name__}). Save it again.") from error


def _reader(name: PurePosixPath, layers: int) -> Callable[[Path, Job], Iterator[Table]]:
    if name.suffix in (".zip", ".gz"):
        if layers == _MOST_LAYERS:
            raise InputError("The file is packed too many times over. Unpack it.")
        inner = partial(_read, layers=layers + 1)
        return partial(read_archive, read=inner) if name.suffix == ".zip" else partial(_gunzipped, name.stem, inner)
    if not (named := (_OF_BYTES | _OF_TEXT).get(name.suffix)):
        # What follows the last dot in a name can be anything, even a pupil's surname.
        kind = name.suffix if 1 < len(name.suffix) < 7 else "(none)"
        raise InputError(f"Files of type {kind} cannot be read. Save it as {_FORMATS}.")
    read: Callable[..., Iterator[Table]] = resolve_name(f"cefrflow.sources.formats.{named}")
    return partial(decoded, read) if name.suffix in _OF_TEXT else read


def _gunzipped(name: str, read: Callable[[str, Path, Job], Iterator[Table]], path: Path, job: Job) -> Iterator[Table]:
    with gzip.open(path) as packed, NamedTemporaryFile(dir=job.scratch) as copy:
        while piece := packed.read(1 << 20):
            job.packed.spend(len(piece))
            copy.write(piece)
        copy.flush()
        yield from read(name, Path(copy.name), job)
