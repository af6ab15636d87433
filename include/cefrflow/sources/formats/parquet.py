"""Parquet, a few pages at a time."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from cefrflow.batches import BATCH_BYTES, evened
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
            yield Table.of(with_class_names(cells, classes), range(first, first := first + cells.height))


def with_class_names(cells: pl.DataFrame, classes: Mapping[str, list[str]]) -> pl.DataFrame:
    """`datasets` stores a ClassLabel as its place in a list of names, and no label as -1."""
    for name, names in classes.items():
        # Cells that are strings may be the names already, and those can be numbers too.
        if name in cells and (cells[name].dtype.is_integer() or not any(map(str.isdigit, names))):
            by_place = {"-1": None} | {str(place): label for place, label in enumerate(names)}
            cells = cells.with_columns(cells[name].cast(pl.String).replace(by_place))
    return cells


def _frames(file: pq.ParquetFile, rows: int) -> Iterator[pl.DataFrame]:
    for batch in file.iter_batches(rows, use_threads=False):
        batch.validate(full=True)  # polars takes strings on trust
        yield pl.DataFrame(batch).with_columns(pl.col(pl.Categorical).cast(pl.String))


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    labels = {name: kind for name, kind in features.items() if isinstance(kind, dict)}
    return {name: kind["names"] for name, kind in labels.items() if kind.get("_type") == "ClassLabel"}
