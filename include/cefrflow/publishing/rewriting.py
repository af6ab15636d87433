"""Reads a published dataset, and takes rows or columns out of its own files. It needs no store, model or gate."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cefrflow.errors import PublishError
from cefrflow.models.annotator import fixed_lists
from cefrflow.pseudonyms.ids import KeyedIds
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import SHUFFLED, DataFile, Manifest, Subset
from cefrflow.publishing.ordering import cut_at, even_ends, shuffled
from cefrflow.publishing.parquet import write_part
from cefrflow.publishing.spill import Spill
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.spool import Spool

ROWS = pl.Schema(
    {
        "path": pl.String,
        "id": pl.String,
        "document_id": pl.String,
        "day": pl.String,
        "start": pl.Int32,
        "text": pl.String,
        "is_keyed": pl.Boolean,
    }
)
Change = Callable[[pa.Table], pa.Table]
_ORIGINAL = "duplicate_of"


class Copy:
    """One commit of a dataset. Its files are downloaded as they are needed."""

    def __init__(self, destination: Destination, head: Head, scratch: Path, secret: bytes) -> None:
        self.destination, self.head, self.scratch, self.ids = destination, head, scratch, KeyedIds(secret)
        self._files: dict[str, Path] = {}

    def file(self, path: str) -> Path:
        if path not in self._files:
            self._files[path] = self.destination.download(self.head, path, self.scratch / f"copy-{self.head.revision}")
        return self._files[path]

    def rows(self, path: str) -> pl.DataFrame:
        """With the columns of ROWS, which are null where the file lacks them. Ids are as the store has them."""
        try:
            with pq.ParquetFile(self.file(path)) as file:
                found = pl.DataFrame(file.read([name for name in ROWS if name in file.schema_arrow.names]))
            columns = (pl.col(name) if name in found else pl.lit(None).alias(name) for name in ROWS)
            rows = found.with_columns(columns).select(ROWS.names()).cast(ROWS, strict=False)
        except (pa.ArrowException, pl.exceptions.InvalidOperationError) as error:
            if path in self.head.our_files:
                raise PublishError(
                    f"{path} in {self.destination.name} is damaged. Delete it, and run again."
                ) from error
            return pl.DataFrame(schema=ROWS)  # somebody else's, and nothing like a table of texts
        stored = [self.ids.stored(rows[name]) for name in ("id", "document_id")]
        rows = rows.with_columns(*stored, is_keyed=stored[0].ne_missing(rows["id"]))
        # Sentences from before `split` was turned off have no column for their document.
        document = pl.coalesce("document_id", pl.col("id").str.replace(SENTENCE_SUFFIX, ""))
        return rows.with_columns(path=pl.lit(path), document_id=document)

    def changed(self, subset: Subset, change: Change, paths: Collection[str] | None = None) -> Subset:
        """With `change` made to those of its files, or to all. New files are written under `scratch`."""
        files = list[DataFile]()
        there = [file for file in subset.files if file.path in self.head.paths]
        # One row fewer changes the whole shuffled order.
        for _, together in groupby(there, lambda file: file.stem if file.group == SHUFFLED else file.path):
            old = list(together)
            is_touched = paths is None or any(file.path in paths for file in old)
            files += self._rewritten(subset, old, change) if is_touched else old
        return subset.model_copy(update={"files": files})

    def less_rows(self, manifest: Manifest, rows: pl.DataFrame) -> Manifest:
        """By their `path` and `id`. No row is left that says it is a duplicate of one."""
        paths = {*rows["path"], *(path for path in manifest.paths if rows.height and self._points_at(path, rows))}
        return manifest.model_copy(
            update={"configs": [self.changed(each, self._less(rows, each.paths), paths) for each in manifest.configs]}
        )

    def thinned(self, path: str, rows: pl.DataFrame) -> Path | None:
        """A file that is not in the manifest, less those rows. None if none is left: an empty file does not load."""
        table, thinned = self._less(rows, [path])(pq.read_table(self.file(path))), self.scratch / "thinned" / path
        thinned.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, thinned, compression="zstd")
        return thinned if len(table) else None

    def _among(self, published: pa.ChunkedArray, ids: pl.Series) -> pa.Array:
        return self.ids.stored(pl.Series(published).cast(pl.String)).is_in(ids.implode()).fill_null(False).to_arrow()

    def _points_at(self, path: str, rows: pl.DataFrame) -> bool:
        if path not in self.head.paths or _ORIGINAL not in pq.read_schema(self.file(path)).names:
            return False
        originals = pq.read_table(self.file(path), columns=[_ORIGINAL])[_ORIGINAL]
        return bool(pc.any(self._among(originals, rows["document_id"])).as_py())

    def _less(self, rows: pl.DataFrame, paths: list[str]) -> Change:
        def change(table: pa.Table) -> pa.Table:
            table = table.filter(pc.invert(self._among(table["id"], rows.filter(pl.col("path").is_in(paths))["id"])))
            if _ORIGINAL not in table.column_names:
                return table
            return with_cells(
                table,
                {_ORIGINAL: pc.if_else(self._among(table[_ORIGINAL], rows["document_id"]), None, table[_ORIGINAL])},
            )

        return change

    def _rewritten(self, subset: Subset, old: list[DataFile], change: Change) -> Iterator[DataFile]:
        tables = (change(pq.read_table(self.file(file.path))) for file in old)
        place = {"config": subset.name, "group": old[0].group, "counted": subset.about.counted_column}
        ordered = self._reshuffled(tables, len(old)) if old[0].group == SHUFFLED else tables
        for file, table in zip(old, ordered, strict=False):
            if len(table):
                yield write_part(table, self.scratch, file.number, file.stem, **place)

    def _reshuffled(self, tables: Iterator[pa.Table], count: int) -> Iterator[pa.Table]:
        first, rows = next(tables), Spool()
        schema = first.schema
        wide = [field.name for field in schema if pa.types.is_fixed_size_list(field.type)][:1]
        with Spill(self.scratch) as spill:
            for table in chain([first], tables):
                numbers = [pl.Series(name, spill.append(table[name].combine_chunks())) for name in wide]
                rows.add(pl.DataFrame(table.drop_columns(wide)).with_columns(numbers))
            for _, some in cut_at(shuffled(rows), even_ends(rows.height, count)):
                vectors = {name: fixed_lists(spill.take(some[name].to_numpy())) for name in wide}
                yield pa.table([vectors.get(name, some[name].to_arrow()) for name in schema.names], schema.names).cast(
                    schema
                )


def with_cells(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """In the place of its own, and in their types."""
    cells = [columns.get(field.name, table[field.name]).cast(field.type) for field in table.schema]
    return pa.Table.from_arrays(cells, schema=table.schema)
