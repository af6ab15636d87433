"""A Delta table on which a write lands only if nothing was committed since the table was read."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from cefrflow.errors import StoreError
from cefrflow.sources.batches import BATCH_BYTES, cut
from cefrflow.store.access import file_system, storage_options
from cefrflow.store.data_files import INDEX, index_of, is_full, write_data_files
from cefrflow.store.schemas import RESULT

# Files under this size are read together, and upkeep joins them.
_SMALL_FILE_BYTES, _MOST_ROWS_TOGETHER = 16 << 20, 300_000
# polars builds the set for `is_in` again for each batch of rows, which for millions takes gigabytes.
_MOST_IN_A_SET = 50_000
_STAMP = "cefrflow.stamp"
_UNLESS_OVERTAKEN = CommitProperties(max_commit_retries=0)


def retrying[Result](transaction: Callable[[], Result]) -> Result:
    """Runs it again from the start whenever another writer got in first."""
    overtaken, pause = retry_if_exception_type(CommitFailedError), wait_random_exponential(0.1, 2)
    return Retrying(retry=overtaken, wait=pause, stop=stop_after_attempt(30), reraise=True)(transaction)


class Table:
    """One version of the table. Its own writes move it on; other writers' do not.

    With no `schema` it has the one that it was made with. Rows can be found quickly by their `indexed` column.
    """

    def __init__(
        self, uri: str, schema: pa.Schema | None, statistics: Sequence[str], indexed: str | None = None
    ) -> None:
        self.uri, self._statistics, self._indexed = uri, statistics, indexed
        # The log outlives an erasure, and by default it holds each column's least and greatest value.
        self._properties = {"delta.dataSkippingStatsColumns": ",".join(statistics)}
        self._options = storage_options(uri)
        self._delta = self._open()
        stated = schema or (pa.schema(self._delta.schema().to_arrow()) if self._delta else RESULT)
        self.schema = pa.schema(field for field in stated if not indexed or field.name != INDEX)
        self._written_schema = self.schema.append(pa.field(INDEX, pa.int32())) if indexed else self.schema
        if "://" not in uri:
            self._require_whole_files()

    @property
    def version(self) -> int:
        return self._delta.version() if self._delta else 0

    @property
    def files(self) -> list[str]:
        """Equal only for equal data, even across copies of a store: each file's name is unique."""
        return list(self._added)

    @property
    def height(self) -> int:
        return sum(rows for _, rows in self._added.values())

    @property
    def stamp(self) -> str:
        return self._delta.metadata().configuration.get(_STAMP, "") if self._delta else ""

    def is_latest(self) -> bool:
        """If not, this object has moved on, and what was read from it is out of date."""
        if self._delta is None:
            return False
        version = self.version
        self._delta.update_incremental()
        vars(self).pop("_added", None)
        return self.version == version

    def set_stamp(self, stamp: str) -> None:
        self._written.alter.set_table_properties({_STAMP: stamp}, False, commit_properties=_UNLESS_OVERTAKEN)

    def scan(self) -> pl.LazyFrame:
        """For a small table, or a sum. `frames` keeps to a bounded memory."""
        return self._scan(self.files).select(self.schema.names)

    def greatest(self, column: str) -> int:
        return int(self.scan().select(pl.col(column).max()).collect(engine="streaming").item() or 0)

    def count(self, where: pl.Expr) -> int:
        return int(self.scan().select(where.sum()).collect(engine="streaming").item())

    def frames(
        self, columns: Sequence[str] = (), where: pl.Expr | None = None, files: Iterable[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Streams, holding about one file at a time. The first is empty, so there is always one."""
        columns = columns or self.schema.names
        yield pl.DataFrame(schema=pl.Schema(self.schema)).select(columns)
        for some in self._gathered(self._files_with(where, self.files if files is None else list(files))):
            rows = self._scan(some).filter(True if where is None else where).select(columns).collect()
            yield from (piece for piece, _ in cut(rows, BATCH_BYTES))

    def holding(self, values: Iterable[pl.Series]) -> pl.Expr:
        """For `frames`: true of each row whose indexed column has one of these values, and of a few others."""
        keys = [index_of(some) for some in values] if self.files else []
        wanted = pl.concat([pl.Series(dtype=pl.Int32), *keys])
        if len(wanted) <= _MOST_IN_A_SET:
            return pl.col(INDEX).is_in(wanted.implode())
        ordered = np.sort(wanted.to_numpy())

        def are_wanted(found: pl.Series) -> pl.Series:
            return pl.Series(ordered.take(ordered.searchsorted(found.to_numpy()), mode="clip")) == found

        return pl.col(INDEX).map_batches(are_wanted, pl.Boolean, is_elementwise=True)

    def append(self, rows: pl.DataFrame) -> None:
        self._commit(self.stage([rows]))

    def overwrite(self, rows: Iterable[pl.DataFrame]) -> None:
        self._commit([*map(_removal, self.files), *self.stage(rows)])

    def delete(self, keys: Iterable[pl.DataFrame]) -> None:
        self.replace(keys, [])

    def stage(self, rows: Iterable[pl.DataFrame]) -> list[AddAction]:
        """Writes them for `replace`. Until then they are no part of the table."""
        filled = (frame for frame in rows if frame.height)
        if (first := next(filled, None)) is None:
            return []
        _ = self._written  # data files with no log would look like a damaged table
        frames = chain([first], filled)
        return list(write_data_files(self.uri, frames, self._written_schema, self._statistics, self._indexed))

    def replace(self, keys: Iterable[pl.DataFrame], staged: list[AddAction]) -> None:
        """In one commit, deletes the rows that equal one of `keys` in its columns, and adds the staged ones.

        `keys` are gone through once for each data file that may hold one.
        """
        actions: list[AddAction | RemoveAction] = []
        if any(some.height for some in keys):
            columns = next(iter(keys)).columns
            likely = self.holding(some[self._indexed] for some in keys) if self._indexed else None
            for file in self._files_with(likely, self.files):
                held = self._scan([file]).select(columns).with_row_index("at").collect()
                leaving = pl.concat(held.join(some, on=columns, how="semi")["at"] for some in keys)
                if len(leaving):
                    rest = self._scan([file]).with_row_index("at").filter(~pl.col("at").is_in(leaving.implode()))
                    actions += [_removal(file), *self.stage([rest.collect()])]
        self._commit([*actions, *staged])

    def compact(self) -> None:
        small = [file for file, (size, _) in self._added.items() if size < _SMALL_FILE_BYTES and not is_full(file)]
        if len(small) > 1:
            self._commit([*map(_removal, small), *self.stage(self.frames(files=small))])
        if self._delta:
            self._delta.create_checkpoint()

    def vacuum(self, older_than_hours: int) -> None:
        if self._delta:
            self._delta.vacuum(older_than_hours, dry_run=False, enforce_retention_duration=False, full=True)

    def sweep(self) -> None:
        """Deletes every file that this version does not use: old versions, and what killed writers left."""
        fs, paths = self._data_files()
        # A listed file may belong to a write in flight. This commit makes that write fail and start again.
        self._written.alter.set_table_properties(self._properties, commit_properties=_UNLESS_OVERTAKEN)
        for path in paths:
            if path.rpartition("/")[2] not in self._added:
                with suppress(FileNotFoundError):
                    fs.rm_file(path)

    @property
    def _written(self) -> DeltaTable:
        """A table is made by its first write, so that looking at a store leaves no trace."""
        if self._delta is None:
            with suppress(DeltaError):  # made by another process meanwhile; any other fault comes up below
                DeltaTable.create(
                    self.uri,
                    self._written_schema,
                    "ignore",
                    configuration=self._properties,
                    storage_options=self._options,
                )
            self._delta = DeltaTable(self.uri, storage_options=self._options)
            if self._delta.version():
                raise CommitFailedError("Another writer made the table.")
        return self._delta

    @cached_property
    def _added(self) -> dict[str, tuple[int, int]]:
        """Each file's bytes and rows, the oldest first."""
        if self._delta is None:
            return {}
        added = pl.DataFrame(self._delta.get_add_actions()).sort("modification_time", "path")
        return {unquote(path): (size, rows) for path, size, rows in added["path", "size_bytes", "num_records"].rows()}

    def _scan(self, files: list[str], paths: str | None = None) -> pl.LazyFrame:
        """A column that a file lacks is null."""
        schema = pl.Schema(self._written_schema)
        if not files:
            return pl.LazyFrame(schema=schema)
        return pl.scan_parquet(
            [f"{self.uri}/{file}" for file in files],
            schema=schema,
            glob=False,
            hive_partitioning=False,
            missing_columns="insert",
            extra_columns="ignore",
            include_file_paths=paths,
            storage_options=self._options,
        )

    def _files_with(self, where: pl.Expr | None, files: list[str]) -> list[str]:
        """It reads only the columns that `where` needs."""
        if where is None or not files:
            return files
        found = self._scan(files, "path").filter(where).select(pl.col("path").unique()).collect(engine="streaming")
        names = {path.rpartition("/")[2] for path in found["path"]}
        return [file for file in files if file.rpartition("/")[2] in names]

    def _gathered(self, files: list[str]) -> Iterator[list[str]]:
        some: list[str] = []
        load = 0.0
        for file in files:
            size, rows = self._added[file]
            share = 1 if is_full(file) else max(size / _SMALL_FILE_BYTES, rows / _MOST_ROWS_TOGETHER)
            if some and load + share > 1:
                yield some
                some, load = [], 0
            some, load = [*some, file], load + share
        if some:
            yield some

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
        sizes = {Path(self.uri, path): size for path, (size, _) in self._added.items()}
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

    def _commit(self, actions: Sequence[AddAction | RemoveAction]) -> None:
        if actions:
            self._written.create_write_transaction(
                list(actions), "append", self._written_schema, commit_properties=_UNLESS_OVERTAKEN
            )
            self._written.load_as_version(self.version + 1)
            vars(self).pop("_added", None)


def _removal(path: str) -> RemoveAction:
    return RemoveAction(path, True, time.time_ns() // 10**6)
