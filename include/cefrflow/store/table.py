"""A Delta table on which a write lands only if nothing was committed since the table was read."""

import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from cefrflow.errors import StoreError
from cefrflow.store.access import file_system, storage_options
from cefrflow.store.data_files import write_data_files

if TYPE_CHECKING:
    from pyarrow.dataset import Fragment  # it would import pandas

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_ATTEMPTS = 30
_BATCH_ROWS = 32_768
_SMALL_FILE_BYTES = 16 << 20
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

    def __init__(self, uri: str, schema: pa.Schema, statistics: Sequence[str], partition: str | None = None) -> None:
        self.uri, self.schema, self._partition = uri, schema, partition
        self._statistics = statistics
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

    def batches(self, columns: list[str], where: Any = None, rows: int = _BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """Streams, holding one row group at a time."""
        for file in self._fragments(where):
            yield from self._batches_of(file, columns, where, rows)

    def frames(self, columns: list[str], where: Any = None) -> Iterator[pl.DataFrame]:
        """The first is empty, so there is always one."""
        yield pl.DataFrame(schema=pl.Schema(self.schema)).select(columns)
        yield from map(pl.DataFrame, self.batches(columns, where))

    def append(self, rows: pl.DataFrame) -> None:
        parts = rows.partition_by(self._partition) if self._partition else [rows]
        self._commit(action for part in parts for action in self._write([part]))

    def overwrite(self, rows: pl.DataFrame) -> None:
        self._commit(chain(map(_removal, self._sizes), self._write([rows])))

    def upsert(self, rows: pl.DataFrame, *key: str) -> None:
        self.replace([rows.select(key)], self.stage([rows]))

    def delete(self, keys: pl.DataFrame) -> None:
        self.replace([keys], [])

    def stage(self, rows: Iterable[pl.DataFrame]) -> list[AddAction]:
        """Writes them for `replace`. Until then they are no part of the table."""
        return list(self._write(rows))

    def replace(self, keys: Iterable[pl.DataFrame], staged: list[AddAction]) -> None:
        """In one commit, deletes the rows that equal one of `keys` in its columns, and adds the staged ones.

        `keys` are gone through once for each data file.
        """
        actions: list[AddAction | RemoveAction] = []
        for file in self._fragments() if any(some.height for some in keys) else ():
            columns = next(iter(keys)).columns
            held = pl.DataFrame(file.to_table(self.schema, columns, use_threads=False)).with_row_index("at")
            leaving = pl.concat(held.join(some, on=columns, how="semi")["at"] for some in keys)
            if len(leaving):
                actions += [_removal(file.path), *self._write(self._rows_of(file, leaving))]
        self._commit([*actions, *staged])

    def compact(self) -> None:
        small: dict[str, list[Fragment]] = {}
        sizes = self._sizes
        for file in self._fragments():
            if sizes[file.path] < _SMALL_FILE_BYTES:
                small.setdefault(file.path.rpartition("/")[0], []).append(file)
        actions: list[AddAction | RemoveAction] = []
        for files in (files for files in small.values() if len(files) > 1):
            oldest_first = chain.from_iterable(map(self._rows_of, reversed(files)))
            actions += [*(_removal(file.path) for file in files), *self._write(oldest_first)]
        self._commit(actions)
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

    def _fragments(self, where: Any = None) -> Iterable["Fragment"]:
        return self._delta.to_pyarrow_dataset(schema=self.schema).get_fragments(where) if self._delta else ()

    def _batches_of(self, file: "Fragment", columns: list[str], where: Any, rows: int) -> Iterator[pa.RecordBatch]:
        for group in file.split_by_row_group(where, schema=self.schema):
            yield from group.to_batches(self.schema, columns, where, batch_size=rows, use_threads=False)

    def _rows_of(self, file: "Fragment", leaving: pl.Series | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for batch in self._batches_of(file, self.schema.names, None, _BATCH_ROWS):
            rows, at = pl.DataFrame(batch), pl.int_range(start, start := start + len(batch), dtype=pl.UInt32)
            yield rows if leaving is None else rows.filter(~at.is_in(leaving.implode()))

    def _write(self, frames: Iterable[pl.DataFrame]) -> Iterator[AddAction]:
        """The frames are all of one partition."""
        filled = (frame for frame in frames if frame.height)
        for first in filled:
            partition = {self._partition: first[self._partition][0]} if self._partition else {}
            _ = self._written  # data files with no log would look like a damaged table
            yield from write_data_files(self.uri, chain([first], filled), self.schema, self._statistics, partition)

    def _commit(self, actions: Iterable[AddAction | RemoveAction]) -> None:
        if listed := list(actions):
            self._written.create_write_transaction(
                listed, "append", self.schema, self._partition, commit_properties=_UNLESS_OVERTAKEN
            )
            self._written.load_as_version(self.version + 1)


def _removal(path: str) -> RemoveAction:
    return RemoveAction(path, True, time.time_ns() // 10**6)
