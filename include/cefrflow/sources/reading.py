"""A file's bytes to tables, by its suffix."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import charset_normalizer
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cefrflow.config.settings import Columns
from cefrflow.errors import InputError
from cefrflow.sources.delimited import read_delimited
from cefrflow.sources.office import read_document, read_workbook
from cefrflow.sources.records import read_records
from cefrflow.sources.tables import MOST_UNPACKED_BYTES, Table, require_size, require_width

_FORMATS = "CSV, TSV, XLSX, JSON, JSON Lines, Parquet, TXT or DOCX"


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Says which file a fault is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.quoting) from error


def read_path(path: Path, columns: Columns, encoding: str | None = None) -> list[Table]:
    require_size(path.stat().st_size)
    return read_bytes(path.name, path.read_bytes(), columns, encoding)


def read_bytes(name: str, data: bytes, columns: Columns, encoding: str | None = None) -> list[Table]:
    """One table for each sheet that has rows."""
    try:
        return [table for table in _read(PurePosixPath(name.lower()), data, columns, encoding) if len(table.rows)]
    except (InputError, MemoryError):
        raise
    except (
        Exception,
        pl.exceptions.PanicException,
    ) as error:  # only the bytes can be at fault, in too many ways to list
        raise InputError(f"The file is damaged or incomplete ({type(error).__name__}). Save it again.") from error


def _read(name: PurePosixPath, data: bytes, columns: Columns, encoding: str | None) -> list[Table]:
    if name.suffix == ".gz":
        name, data = name.with_suffix(""), gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_UNPACKED_BYTES + 1)
        require_size(len(data), MOST_UNPACKED_BYTES, "Unpacked, the file")
    match name.suffix:
        case ".xlsx" | ".xlsm":
            return read_workbook(data, columns)
        case ".parquet":
            return [_read_parquet(data)]
        case ".docx":
            return [_essay(read_document(data))]
        case ".txt":
            return [_essay(_decode(data, encoding))]
        case ".csv" | ".tsv":
            return [read_delimited(content, columns)] if (content := _decode(data, encoding)).strip() else []
        case ".json" | ".jsonl" | ".ndjson":
            return [read_records(content, columns)] if (content := _decode(data, encoding)).strip() else []
    raise InputError(f"Files of type {name.suffix or '(none)'} cannot be read. Save it as {_FORMATS}.")


def _decode(data: bytes, encoding: str | None) -> str:
    # Left to choose among all code pages, it reads Swedish as Czech or Chinese.
    choices = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(data, cp_isolation=choices, threshold=10, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"The file has NUL bytes, or is not text in {', '.join(choices)}. Save it as UTF-8, or set `encoding`."
        )
    return str(match)


def _essay(text: str) -> Table:
    no_problem = pl.Series("problem", [None], pl.String)
    return Table(pl.DataFrame({"text": [text]}), pl.Series("row", [1]), no_problem, has_columns=False)


def _read_parquet(data: bytes) -> Table:
    file = pq.ParquetFile(pa.BufferReader(data))
    require_width(len(file.schema_arrow))
    unpacked = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
    require_size(unpacked, MOST_UNPACKED_BYTES, "Unpacked, the file")
    table = file.read()
    table.validate(full=True)  # polars takes strings on trust
    return Table.of(pl.DataFrame(table), range(1, len(table) + 1))
