"""Writes a table's Parquet files. Delta's own writer holds a whole merge in memory, and fails in a path with `[`."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain, islice
from typing import Any
from uuid import uuid4

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from cefrflow.ahead import ahead
from cefrflow.batches import evened
from cefrflow.store.access import file_system

# Readers hold a row group at a time, and changing one row rewrites its file.
_GROUP_BYTES, _GROUPS_PER_FILE = 24 << 20, 8
# A dictionary only slows down columns whose values seldom repeat.
_UNIQUE = ("id", "document_id", "content", "text", "text_hash", "input")


def write_data_files(
    uri: str, frames: Iterable[pl.DataFrame], schema: pa.Schema, statistics: Sequence[str], partition: Mapping[str, str]
) -> Iterator[AddAction]:
    """They are no part of the table until these actions are committed."""
    fs, root = file_system(uri)
    folder = "".join(f"{name}={value}/" for name, value in partition.items())
    schema = pa.schema(field for field in schema if field.name not in partition)
    options = {"compression": "zstd", "compression_level": 1, "write_statistics": list(statistics)}
    options["use_dictionary"] = [name for name in schema.names if name not in _UNIQUE]
    groups = ahead(evened((frame.select(schema.names) for frame in frames), _GROUP_BYTES))
    for first in groups:
        path, written = f"{folder}part-{uuid4()}.parquet", []
        if "://" not in uri:
            fs.makedirs(f"{root}/{folder}", exist_ok=True)
        with fs.open(f"{root}/{path}", "wb") as file:
            with pq.ParquetWriter(file, schema, **options) as writer:
                for group in chain([first], islice(groups, _GROUPS_PER_FILE - 1)):
                    writer.write_table(group.to_arrow().cast(schema))
                    written.append(group.select(statistics))
            size = file.tell()
        yield AddAction(path, size, partition, time.time_ns() // 10**6, True, _described(pl.concat(written)))


def _described(rows: pl.DataFrame) -> str:
    """Delta's statistics, by which a reader passes over a file."""
    ordered = [column for column in rows if column.dtype in (pl.Int64, pl.Date) and column.count()]
    described: dict[str, Any] = {
        "numRecords": rows.height,
        "minValues": {column.name: column.min() for column in ordered},
        "maxValues": {column.name: column.max() for column in ordered},
        "nullCount": {column.name: column.null_count() for column in rows},
    }
    return json.dumps(described, default=date.isoformat)
