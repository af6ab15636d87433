"""A Delta table on which a write lands only if nothing was committed since the table was read."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar
from urllib.parse import unquote

import fsspec
import polars as pl
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_ATTEMPTS = 30
_UNLESS_OVERTAKEN = CommitProperties(max_commit_retries=0)


def retrying(transaction: Callable[[], _Result]) -> _Result:
    """Runs it again from the start whenever another writer got in first."""
    for attempt in count(1):
        try:
            return transaction()
        except CommitFailedError:
            if attempt == _ATTEMPTS:
                raise
            log.debug("Another writer committed first")
            time.sleep(random.uniform(0, 0.1 * attempt))
    raise AssertionError("unreachable")


class Table:
    """One version of the table. Its own writes move it on; other writers' do not."""

    def __init__(
        self,
        uri: str,
        schema: pa.Schema,
        statistics: Sequence[str],
        partition: str | None = None,
        rows_per_group: int | None = None,
    ) -> None:
        self.uri, self.schema = uri, schema
        self._writing = WriterProperties(compression="ZSTD", compression_level=1, max_row_group_size=rows_per_group)
        # The log outlives an erasure, and by default it holds each column's least and greatest value.
        self._properties = {"delta.dataSkippingStatsColumns": ",".join(statistics)}
        try:
            self.delta = DeltaTable(uri)
        except TableNotFoundError:
            with suppress(DeltaError):  # made by another process meanwhile; any other fault comes up below
                DeltaTable.create(uri, schema, mode="ignore", partition_by=partition, configuration=self._properties)
            self.delta = DeltaTable(uri)

    @property
    def version(self) -> int:
        return self.delta.version()

    @property
    def contents(self) -> list[str]:
        """Equal only for equal data, even across copies of a store: each file's name is unique."""
        return sorted(unquote(uri).rpartition("/")[2] for uri in self.delta.file_uris())

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(self.delta)

    def batches(self, columns: list[str], where: Any, rows: int) -> Iterator[pa.RecordBatch]:
        """Streams, holding one row group at a time."""
        dataset = self.delta.to_pyarrow_dataset()
        for file in dataset.get_fragments(where):
            for group in file.split_by_row_group(where, schema=dataset.schema):
                yield from group.to_batches(dataset.schema, columns, where, batch_size=rows, use_threads=False)

    def append(self, rows: pl.DataFrame | pa.Table) -> None:
        write_deltalake(
            self.delta,
            self._conformed(rows),
            mode="append",
            writer_properties=self._writing,
            commit_properties=_UNLESS_OVERTAKEN,
        )

    def upsert(self, rows: pl.DataFrame, *key: str) -> None:
        self._merge(self._conformed(rows), key).when_matched_update_all().when_not_matched_insert_all().execute()

    def delete(self, keys: pl.DataFrame) -> None:
        """Deletes the rows that equal one of `keys` in its columns."""
        if keys.height:
            schema = pa.schema(self.schema.field(name) for name in keys.columns)
            self._merge(keys.unique().to_arrow().cast(schema), keys.columns).when_matched_delete().execute()

    def compact(self) -> None:
        self.delta.optimize.compact(
            max_concurrent_tasks=1, writer_properties=self._writing, commit_properties=_UNLESS_OVERTAKEN
        )
        self.delta.create_checkpoint()

    def vacuum(self, older_than_hours: int) -> None:
        self.delta.vacuum(older_than_hours, dry_run=False, enforce_retention_duration=False, full=True)

    def sweep(self) -> None:
        """Deletes every file that this version does not use: old versions, and what killed writers left."""
        fs, root = fsspec.core.url_to_fs(self.uri, skip_instance_cache=True)
        files = [path for path in fs.find(root) if "/_delta_log/" not in path]
        # A listed file may belong to a write in flight. This commit makes that write fail and start again.
        self.delta.alter.set_table_properties(self._properties, commit_properties=_UNLESS_OVERTAKEN)
        used = set(self.contents)
        for path in files:
            if path.rpartition("/")[2] not in used:
                with suppress(FileNotFoundError):
                    fs.rm_file(path)

    def _merge(self, rows: pa.Table, key: Sequence[str]) -> Any:
        same_key = " and ".join(f'old."{column}" = new."{column}"' for column in key)
        return self.delta.merge(
            rows, same_key, "new", "old", writer_properties=self._writing, commit_properties=_UNLESS_OVERTAKEN
        )

    def _conformed(self, rows: pl.DataFrame | pa.Table) -> pa.Table:
        arrow = rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows
        # Slices keep each chunk's strings under Arrow's 2 GiB.
        batches = arrow.select(self.schema.names).to_batches(max_chunksize=4096)
        return pa.Table.from_batches([batch.cast(self.schema) for batch in batches], self.schema)
