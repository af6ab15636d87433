"""Takes rows out of a published dataset by rewriting its own files. It needs no store, model or gate."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cefrflow.annotators.annotator import fixed_lists
from cefrflow.hub_client import with_retries
from cefrflow.publishing.destination import Destination
from cefrflow.publishing.manifest import SHUFFLED, DataFile
from cefrflow.publishing.parquet import ROWS_PER_FILE, shuffled_order, write_part
from cefrflow.publishing.spill import Spill

_VECTOR = "hidden_vector"


def erase_published(destination: Destination, ids: frozenset[str]) -> int:
    """Removes the rows with one of `ids` as their id or their document's. Returns how many there were."""
    erased = pa.array(sorted(ids), pa.string())
    most_found = 0  # a commit can land and still report failure, and the next attempt then finds none

    def attempt() -> int:
        nonlocal most_found
        head = destination.head()
        if head.manifest is None:
            return 0
        with TemporaryDirectory() as scratch:
            files: list[DataFile] = []
            there = [file for file in head.manifest.files if file.path in head.paths]
            for group, members in groupby(there, lambda file: file.group):
                with TemporaryDirectory() as downloads:
                    old = list(members)
                    copies = [destination.download(head, file.path, Path(downloads)) for file in old]
                    hit = any(pc.any(_is_erased(_ids(copy), erased)).as_py() for copy in copies)
                    counted = head.manifest.about.counted_column
                    files += _rewritten(copies, erased, group, counted, Path(scratch)) if hit else old
            most_found = max(most_found, sum(file.rows for file in there) - sum(file.rows for file in files))
            if files != there:
                destination.replace(
                    head, head.manifest.model_copy(update={"files": files}), Path(scratch), "Erase texts"
                )
        return most_found

    return with_retries(attempt)


def _ids(file: Path) -> pa.Table:
    return pq.read_table(file, columns=[name for name in ("id", "document_id") if name in pq.read_schema(file).names])


def _is_erased(rows: pa.Table, erased: pa.Array) -> pa.ChunkedArray:
    document = rows["document_id" if "document_id" in rows.column_names else "id"]
    return pc.or_(pc.is_in(rows["id"], erased), pc.is_in(document, erased))


def _rewritten(copies: list[Path], erased: pa.Array, group: str, counted: str, folder: Path) -> Iterator[DataFile]:
    names = pq.read_schema(copies[0]).names
    with Spill(folder) as vectors:
        tables = []
        for copy in copies:
            table = pq.read_table(copy)
            table = table.filter(pc.invert(_is_erased(table, erased)))
            if _VECTOR in names:
                vectors.append(table[_VECTOR].combine_chunks())
            tables.append(table.select([name for name in names if name != _VECTOR]))
        rows = pa.concat_tables(tables)
        order = np.arange(len(rows))
        if group == SHUFFLED:
            order = pc.sort_indices(rows["id"]).to_numpy()[shuffled_order(len(rows))]
        for number, start in enumerate(range(0, len(rows), ROWS_PER_FILE)):
            chosen = order[start : start + ROWS_PER_FILE]
            part = rows.take(chosen)
            if _VECTOR in names:
                part = part.add_column(names.index(_VECTOR), _VECTOR, fixed_lists(vectors.take(chosen.tolist())))
            yield write_part(part, folder, group=group, number=number, digest="", counted=counted)
