"""Reads a published dataset, and takes rows or columns out of its own files. It needs no store, model or gate."""

from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cefrflow.annotators.annotator import fixed_lists
from cefrflow.errors import PublishError
from cefrflow.marks import SENTENCE_SUFFIX
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import SHUFFLED, DataFile, Manifest
from cefrflow.publishing.parquet import shuffled_order, write_part
from cefrflow.publishing.spill import Spill

_VECTOR = "hidden_vector"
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

    def without(self, manifest: Manifest, rows: pl.DataFrame, columns: Collection[str] = ()) -> Manifest:
        """Less `rows`, by their `path` and `id`, and less those columns. New files are written under `scratch`."""
        files: list[DataFile] = []
        there = [file for file in manifest.files if file.path in self.head.paths]
        # One row fewer changes the whole shuffled order.
        for _, together in groupby(there, lambda file: SHUFFLED if file.group == SHUFFLED else file.path):
            old = list(together)
            ids = rows.filter(pl.col("path").is_in([file.path for file in old]))["id"]
            changes = len(ids) or columns
            files += self._rewritten(old, ids, columns, manifest.about.counted_column) if changes else old
        described = [column for column in manifest.columns if column.name not in columns]
        return manifest.model_copy(update={"files": files, "columns": described})

    def thinned(self, path: str, ids: pl.Series) -> Path | None:
        """A file that is not in the manifest, less those rows. None if none is left: an empty file does not load."""
        table, thinned = _less(pq.read_table(self.file(path)), ids), self.scratch / "thinned" / path
        thinned.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, thinned, compression="zstd")
        return thinned if len(table) else None

    def _rewritten(
        self, old: list[DataFile], ids: pl.Series, columns: Collection[str], counted: str
    ) -> Iterator[DataFile]:
        names = [name for name in pq.read_schema(self.file(old[0].path)).names if name not in columns]
        with Spill(self.scratch) as vectors:
            tables = []
            for file in old:
                table = _less(pq.read_table(self.file(file.path), columns=names), ids)
                if _VECTOR in names:
                    vectors.append(table[_VECTOR].combine_chunks())
                tables.append(table.select([name for name in names if name != _VECTOR]))
            rows = pa.concat_tables(tables)
            order = np.arange(len(rows))
            if old[0].group == SHUFFLED:
                order = pc.sort_indices(rows["id"]).to_numpy()[shuffled_order(len(rows))]
            for file, chosen in zip(old, np.split(order, np.cumsum([file.rows for file in old])), strict=False):
                if len(chosen):
                    part = rows.take(chosen)
                    if _VECTOR in names:
                        part = part.add_column(
                            names.index(_VECTOR), _VECTOR, fixed_lists(vectors.take(chosen.tolist()))
                        )
                    yield write_part(part, self.scratch, group=file.group, number=file.number, counted=counted)


def _less(table: pa.Table, ids: pl.Series) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["id"].cast(pa.string()), pa.array(ids.to_list(), pa.string()))))
