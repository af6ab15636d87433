"""Writes a table's Parquet files. Delta's own writer holds a whole merge in memory, and fails in a path with `[`."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, islice
from typing import Any
from uuid import uuid4
from zlib import crc32

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from cefrflow.ahead import ahead
from cefrflow.sources.batches import evened
from cefrflow.store.access import file_system

# A checksum of a table's indexed column. It is an eighth of a hash's size, so ten million are searched in a moment.
INDEX = "index"
# Readers hold a file at a time, and changing one row rewrites its file.
_GROUP_BYTES, _GROUPS_PER_FILE = 24 << 20, 6
# A dictionary only slows down columns whose values seldom repeat.
_UNIQUE = ("id", "document_id", "content", "text", "text_hash", "input", INDEX)


def index_of(values: pl.Series) -> pl.Series:
    cells = values.drop_nulls().cast(pl.Binary).to_list()
    return pl.Series(np.fromiter(map(crc32, cells), np.uint32, len(cells)).view(np.int32))


def is_full(file: str) -> bool:
    """Its size on disk cannot tell, since repeated words take next to none."""
    return file.endswith("-full.parquet")


def write_data_files(
    uri: str, frames: Iterable[pl.DataFrame], schema: pa.Schema, statistics: Sequence[str], indexed: str | None
) -> Iterator[AddAction]:
    """They are no part of the table until these actions are committed."""
    fs, root = file_system(uri)
    options = {"compression": "zstd", "compression_level": 1, "write_statistics": list(statistics)}
    options["use_dictionary"] = [name for name in schema.names if name not in _UNIQUE]
    keyed = (frame.with_columns(index_of(frame[indexed]).alias(INDEX)) if indexed else frame for frame in frames)
    groups = ahead(evened((frame.select(schema.names) for frame in keyed), _GROUP_BYTES))
    for first in groups:
        second = list(islice(groups, 1))
        path, written = f"part-{uuid4()}{'-full' * len(second)}.parquet", []
        with fs.open(f"{root}/{path}", "wb") as file:
            with pq.ParquetWriter(file, schema, **options) as writer:
                for group in chain([first], second, islice(groups, _GROUPS_PER_FILE - 2)):
                    writer.write_table(group.to_arrow().cast(schema))
                    written.append(group.select(statistics))
            size = file.tell()
        yield AddAction(path, size, {}, time.time_ns() // 10**6, True, _described(pl.concat(written)))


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
