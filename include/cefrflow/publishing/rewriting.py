"""Reads a published dataset, and takes rows or columns out of its own files. It needs no store, model or gate."""

from collections.abc import Collection, Iterator
from itertools import chain, groupby
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cefrflow.errors import PublishError
from cefrflow.models.annotator import fixed_lists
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
    }
)


class Copy:
    """One commit of a dataset. Its files are downloaded as they are needed."""

    def __init__(self, destination: Destination, head: Head, scratch: Path) -> None:
        self.destination, self.head, self.scratch = destination, head, scratch
        self._files: dict[str, Path] = {}

    def file(self, path: str) -> Path:
        if path not in self._files:
            self._files[path] = self.destination.download(self.head, path, self.scratch / f"copy-{self.head.revision}")
        return self._files[path]

    def rows(self, path: str) -> pl.DataFrame:
        """With the columns of ROWS, which are null where the file lacks them."""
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
        # Sentences from before `split` was turned off have no column for their document.
        document = pl.coalesce("document_id", pl.col("id").str.replace(SENTENCE_SUFFIX, ""))
        return rows.with_columns(path=pl.lit(path), document_id=document)

    def without(self, subset: Subset, rows: pl.DataFrame | None = None, columns: Collection[str] = ()) -> Subset:
        """Less `rows`, by their `path` and `id`, and less those columns. New files are written under `scratch`."""
        rows, files = pl.DataFrame(schema=ROWS) if rows is None else rows, list[DataFile]()
        there = [file for file in subset.files if file.path in self.head.paths]
        # One row fewer changes the whole shuffled order.
        for _, together in groupby(there, lambda file: SHUFFLED if file.group == SHUFFLED else file.path):
            old = list(together)
            ids = rows.filter(pl.col("path").is_in([file.path for file in old]))["id"]
            files += self._rewritten(subset, old, ids, columns) if len(ids) or columns else old
        described = [column for column in subset.columns if column.name not in columns]
        return subset.model_copy(update={"files": files, "columns": described})

    def less_rows(self, manifest: Manifest, rows: pl.DataFrame) -> Manifest:
        return manifest.model_copy(update={"configs": [self.without(subset, rows) for subset in manifest.configs]})

    def thinned(self, path: str, ids: pl.Series) -> Path | None:
        """A file that is not in the manifest, less those rows. None if none is left: an empty file does not load."""
        table, thinned = _less(pq.read_table(self.file(path)), ids), self.scratch / "thinned" / path
        thinned.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, thinned, compression="zstd")
        return thinned if len(table) else None

    def _rewritten(
        self, subset: Subset, old: list[DataFile], ids: pl.Series, columns: Collection[str]
    ) -> Iterator[DataFile]:
        names = [name for name in pq.read_schema(self.file(old[0].path)).names if name not in columns]
        tables = (_less(pq.read_table(self.file(file.path), columns=names), ids) for file in old)
        place = {"config": subset.name, "group": old[0].group, "counted": subset.about.counted_column}
        for file, table in zip(
            old, self._reshuffled(tables, len(old)) if old[0].group == SHUFFLED else tables, strict=False
        ):
            if len(table):
                yield write_part(table, self.scratch, file.number, **place)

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


def _less(table: pa.Table, ids: pl.Series) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["id"].cast(pa.string()), pa.array(ids.to_list(), pa.string()))))
