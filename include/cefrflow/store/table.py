"""A Delta table on which a write lands only if nothing was committed since the table was read."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from cefrflow.errors import StoreError
from cefrflow.store.access import file_system, storage_options

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_ATTEMPTS = 30
_STAMP = "cefrflow.stamp"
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
        self.uri, self.schema, self._partition = uri, schema, partition
        self._writing = WriterProperties(compression="ZSTD", compression_level=1, max_row_group_size=rows_per_group)
        # The log outlives an erasure, and by default it holds each column's least and greatest value.
        self._properties = {"delta.dataSkippingStatsColumns": ",".join(statistics)}
        self._options = storage_options(uri)
        self._delta = self._open()
        if "://" not in uri:
            self._require_whole_files()

    @property
    def version(self) -> int:
        return self._delta.version() if self._delta else 0

    @property
    def contents(self) -> list[str]:
        """Equal only for equal data, even across copies of a store: each file's name is unique."""
        return sorted(path.rpartition("/")[2] for path in self._sizes)

    @property
    def size(self) -> int:
        return sum(self._sizes.values())

    @property
    def stamp(self) -> str:
        return self._delta.metadata().configuration.get(_STAMP, "") if self._delta else ""

    def is_latest(self) -> bool:
        """If not, this object has moved on, and what was read from it is out of date."""
        if self._delta is None:
            return False
        version = self.version
        self._delta.update_incremental()
        return self.version == version

    def set_stamp(self, stamp: str) -> None:
        self._written.alter.set_table_properties({_STAMP: stamp}, False, commit_properties=_UNLESS_OVERTAKEN)

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(self._delta) if self._delta else pl.LazyFrame(schema=pl.Schema(self.schema))

    def batches(self, columns: list[str], where: Any, rows: int) -> Iterator[pa.RecordBatch]:
        """Streams, holding one row group at a time."""
        if self._delta:
            dataset = self._delta.to_pyarrow_dataset()
            for file in dataset.get_fragments(where):
                for group in file.split_by_row_group(where, schema=dataset.schema):
                    yield from group.to_batches(dataset.schema, columns, where, batch_size=rows, use_threads=False)

    def append(self, rows: pl.DataFrame | pa.Table) -> None:
        self._write(rows, "append")

    def overwrite(self, rows: pl.DataFrame) -> None:
        self._write(rows, "overwrite")

    def upsert(self, rows: pl.DataFrame, *key: str) -> None:
        self._merge(self._conformed(rows), key).when_matched_update_all().when_not_matched_insert_all().execute()

    def delete(self, keys: pl.DataFrame) -> None:
        """Deletes the rows that equal one of `keys` in its columns."""
        if keys.height:
            schema = pa.schema(self.schema.field(name) for name in keys.columns)
            self._merge(keys.unique().to_arrow().cast(schema), keys.columns).when_matched_delete().execute()

    def compact(self) -> None:
        self._written.optimize.compact(
            max_concurrent_tasks=1, writer_properties=self._writing, commit_properties=_UNLESS_OVERTAKEN
        )
        self._written.create_checkpoint()

    def vacuum(self, older_than_hours: int) -> None:
        self._written.vacuum(older_than_hours, dry_run=False, enforce_retention_duration=False, full=True)

    def sweep(self) -> None:
        """Deletes every file that this version does not use: old versions, and what killed writers left."""
        fs, files = self._data_files()
        # A listed file may belong to a write in flight. This commit makes that write fail and start again.
        self._written.alter.set_table_properties(self._properties, commit_properties=_UNLESS_OVERTAKEN)
        used = set(self.contents)
        for path in files:
            if path.rpartition("/")[2] not in used:
                with suppress(FileNotFoundError):
                    fs.rm_file(path)

    @property
    def _written(self) -> DeltaTable:
        """A table is made by its first write, so that looking at a store leaves no trace."""
        if self._delta is None:
            with suppress(DeltaError):  # made by another process meanwhile; any other fault comes up below
                DeltaTable.create(
                    self.uri,
                    self.schema,
                    mode="ignore",
                    partition_by=self._partition,
                    configuration=self._properties,
                    storage_options=self._options,
                )
            self._delta = DeltaTable(self.uri, storage_options=self._options)
            if self._delta.version():
                raise CommitFailedError("Another writer made the table.")
        return self._delta

    @property
    def _sizes(self) -> dict[str, int]:
        if self._delta is None:
            return {}
        added = pl.DataFrame(self._delta.get_add_actions())
        return dict(zip(map(unquote, added["path"]), added["size_bytes"], strict=True))

    def _open(self) -> DeltaTable | None:
        try:
            with suppress(TableNotFoundError):
                return DeltaTable(self.uri, storage_options=self._options)
            # With data files it is not a new table, but one that was made just now or that has lost its log.
            return DeltaTable(self.uri, storage_options=self._options) if self._data_files()[1] else None
        except DeltaError as error:
            raise self._damaged(str(error).splitlines()[0]) from error

    def _require_whole_files(self) -> None:
        """A power cut or a full disk can cut a file short. Delta takes an empty log entry for a commit of nothing."""
        sizes = {Path(self.uri, path): size for path, size in self._sizes.items()}
        for path in (*sizes, *Path(self.uri, "_delta_log").glob("*.json")):
            with suppress(FileNotFoundError):  # swept meanwhile
                if path.stat().st_size < sizes.get(path, 1):
                    raise self._damaged(f"{path.name} is cut short")

    def _damaged(self, fault: str) -> StoreError:
        return StoreError(
            f"The table {self.uri} cannot be read ({fault}). If it is damaged, restore the store from a backup."
        )

    def _data_files(self) -> tuple[Any, list[str]]:
        fs, root = file_system(self.uri)
        return fs, [path for path in fs.find(root) if "/_delta_log/" not in path]

    def _write(self, rows: pl.DataFrame | pa.Table, mode: Literal["append", "overwrite"]) -> None:
        options: dict[str, Any] = {"writer_properties": self._writing, "commit_properties": _UNLESS_OVERTAKEN}
        write_deltalake(self._written, self._conformed(rows), mode=mode, **options)

    def _merge(self, rows: pa.Table, key: Sequence[str]) -> Any:
        same_key = " and ".join(f'old."{column}" = new."{column}"' for column in key)
        return self._written.merge(
            rows, same_key, "new", "old", writer_properties=self._writing, commit_properties=_UNLESS_OVERTAKEN
        )

    def _conformed(self, rows: pl.DataFrame | pa.Table) -> pa.Table:
        arrow = rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows
        # Slices keep each chunk's strings under Arrow's 2 GiB.
        batches = arrow.select(self.schema.names).to_batches(max_chunksize=4096)
        return pa.Table.from_batches([batch.cast(self.schema) for batch in batches], self.schema)
