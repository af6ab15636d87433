"""Parquet, a few pages at a time."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from cefrflow.sources.batches import BATCH_BYTES, evened
from cefrflow.sources.limits import require_length, require_width
from cefrflow.sources.tables import Job, Table

# The sizes in the file say nothing of a value that is stored once and repeated.
_MOST_BATCH_ROWS = 1024


def read_parquet(path: Path, job: Job) -> Iterator[Table]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        about = file.metadata
        require_width(len(file.schema_arrow))
        require_length(about.num_rows)
        stated = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        job.cells.require(max(stated, about.num_rows * len(file.schema_arrow)))
        classes = _class_names(file.schema_arrow.metadata or {})
        rows = min(_MOST_BATCH_ROWS, 1 + BATCH_BYTES * about.num_rows // (1 + stated))
        first = 1
        for cells in evened(_frames(file, rows)):
            yield with_class_names(Table.of(cells, range(first, first := first + cells.height)), classes)


def with_class_names(table: Table, classes: Mapping[str, list[str]], *, untyped: bool = False) -> Table:
    """`datasets` stores a ClassLabel as its place in a list of names, and no label as -1.

    In an `untyped` file, whole numbers are places too, as they are to `datasets`.
    """
    cells = table.cells
    for name in classes.keys() & cells.columns:
        if cells[name].dtype.is_integer() or (untyped and cells[name].str.contains(r"^(-?\d+)?$").all()):
            names = {str(place): label for place, label in enumerate(classes[name])}
            cells = cells.with_columns(cells[name].cast(pl.String).replace_strict(names, default=None))
    return table.with_cells(cells)


def _frames(file: pq.ParquetFile, rows: int) -> Iterator[pl.DataFrame]:
    for batch in file.iter_batches(rows, use_threads=False):
        batch.validate(full=True)  # polars takes strings on trust
        yield pl.DataFrame(batch).with_columns(pl.col(pl.Categorical).cast(pl.String))


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    labels = {name: kind for name, kind in features.items() if isinstance(kind, dict)}
    return {name: kind["names"] for name, kind in labels.items() if kind.get("_type") == "ClassLabel"}
