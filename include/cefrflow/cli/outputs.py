"""Writes tables to the file that a user named. A spreadsheet never gets a formula."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cefrflow.errors import ConfigError, InputError
from cefrflow.models.roles import beside

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_XLSX_ROWS, _XLSX_CHARACTERS = 1_048_576, 32_767
_ROWS_AT_A_TIME = 1000


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Called before the work, not after it."""
    if path.suffix.lower() not in _WRITERS:
        raise ConfigError(f"The output must end in one of {', '.join(_WRITERS)}.")
    if not path.parent.is_dir():
        raise ConfigError(f"The folder {path.parent} does not exist.")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ConfigError(f"{path} is one of the input files. Name another output.")


def write_tables(tables: Iterable[pa.Table], path: Path) -> int:
    """The file appears whole or not at all. Returns the number of rows."""
    rows = 0

    def counting() -> Iterator[pa.Table]:
        nonlocal rows
        for table in tables:
            rows += len(table)
            yield table

    stream = counting()
    first = next(stream, None)
    if first is None:
        raise InputError("There are no results to write yet.")
    with TemporaryDirectory(dir=path.parent, prefix=".cefrflow-") as scratch:
        draft = Path(scratch, path.name)
        _WRITERS[path.suffix.lower()](first.schema, chain([first], stream), draft)
        draft.replace(path)
    return rows


def records(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Through JSON, which spells a float32 as 0.1 and not as 0.10000000149."""
    for batch in table.to_batches(_ROWS_AT_A_TIME):
        yield from json.loads(_for_json(batch).write_json())


def _for_json(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    return pl.DataFrame(rows).with_columns(pl.col(pl.Binary).bin.encode("base64"))


def _cells(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[list[Any]]:
    yield _header(schema)
    for record in chain.from_iterable(records(_flat(table)) for table in tables):
        yield [
            json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell for cell in record.values()
        ]


def _header(schema: pa.Schema) -> list[str]:
    return list(_flat(schema.empty_table()).column_names)


def _flat(table: pa.Table) -> pa.Table:
    """Each criterion gets a column."""
    if "criteria" not in table.column_names or not pa.types.is_struct(table["criteria"].type):
        return table
    at, columns = table.column_names.index("criteria"), list(zip(table.column_names, table.columns, strict=True))
    parts = zip(table["criteria"].type, table["criteria"].flatten(), strict=True)
    own = beside({f"criteria_{field.name}": part for field, part in parts}, table.column_names)
    return pa.table(dict([*columns[:at], *own.items(), *columns[at + 1 :]]))


def _write_parquet(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table, row_group_size=10 * _ROWS_AT_A_TIME)


def _write_jsonl(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    with path.open("wb") as file:
        for table in tables:
            _for_json(table).write_ndjson(file)


def _write_csv(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    # Without the byte-order mark, Excel reads å as Ã¥.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Every string is quoted, or where Excel splits at semicolons `a;=1+1` would give a formula a cell of its own.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for cells in _cells(schema, tables):
            writer.writerow(
                f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
                for cell in cells
            )


def _write_xlsx(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for row, cells in enumerate(_cells(schema, tables)):
            for column, cell in enumerate(cells):
                if row >= _XLSX_ROWS or (isinstance(cell, str) and len(cell) > _XLSX_CHARACTERS):
                    raise ConfigError(
                        f"A sheet holds {_XLSX_ROWS:,} rows, and a cell {_XLSX_CHARACTERS:,} characters. "
                        f"{_header(schema)[column]} in row {row + 1} is past that. Write .parquet or .jsonl instead."
                    )
                (sheet.write_string if isinstance(cell, str) else sheet.write)(row, column, cell)


_WRITERS = {".parquet": _write_parquet, ".csv": _write_csv, ".jsonl": _write_jsonl, ".xlsx": _write_xlsx}
