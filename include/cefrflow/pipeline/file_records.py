"""The `files` table's record of which file gives which documents."""

from collections.abc import Collection, Iterator
from itertools import chain

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cefrflow.pipeline.readings import Reading
from cefrflow.store.schemas import CURRENT, FILES
from cefrflow.store.spool import Spool
from cefrflow.store.table import Table
from cefrflow.store.views import file_rows_in_batches, pages_of

_DESCRIBED = {name: kind for name, kind in pl.Schema(FILES).items() if name not in ("rows", "contested")}


class Ledger:
    """The table as it will stand once `readings` are recorded, less the rows that they give."""

    def __init__(self, files: Table, recorded: Collection[str], readings: list[Reading]) -> None:
        self._files, self._recorded, self._readings = files, set(recorded), readings
        self._read = [reading.entry["name"] for reading in readings if reading.has_rows]
        self._left = [reading.entry["name"] for reading in readings if not reading.entry["present"]]

    def rows_of(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """From these files' last reading."""
        return file_rows_in_batches(self._files, _among(names) if names else pc.scalar(False))

    def held(self, documents: Spool, *, by_any_archive: bool = False) -> Spool:
        """The rows that give these ids in the present files that were not read, and perhaps a few others.

        A file that is not mirrored is an archive: it can count even after it has left.
        """
        present = pc.field("present") & ~_among(self._left)
        standing = ~_among(self._read) & (present | ~pc.field("mirror") if by_any_archive else present)
        wanted = documents.may_hold("document_id")
        batches = file_rows_in_batches(self._files, standing if documents.height else pc.scalar(False))
        return Spool(rows.filter(wanted) for rows in batches)

    def departed(self, texts: Table, documents: Spool) -> Spool:
        """The documents that left a mirrored source, or that a corrected reading no longer gives."""
        corrected = [reading for reading in self._readings if reading.corrects]
        reread = [reading.entry["name"] for reading in corrected if reading.is_reread]
        given = Spool(
            rows.drop_nulls("document_id").select("document_id", misread=pl.col("name").is_in(reread))
            for rows in self.rows_of([reading.entry["name"] for reading in corrected])
        )
        mirrored = texts.scan().filter("mirror", status=CURRENT).select("document_id", misread=False)
        mirrors = Spool(chain([given.no_rows], mirrored.collect_batches()))
        if not given.height + mirrors.height:
            return given
        ids, gone = documents.map(lambda rows: rows.select("document_id")), Spool()
        for candidates in (given, mirrors):
            unread = candidates.join(ids, ["document_id"], "anti")
            for rows in unread.join(self.held(unread, by_any_archive=candidates is mirrors), ["document_id"], "anti"):
                gone.add(rows)
        return gone

    def record(self, rows: Spool) -> None:
        """`rows` have a file's `name`, the columns of FILE_ROW, and `contested`."""
        entries = pl.DataFrame([reading.entry for reading in self._readings], _DESCRIBED)
        contested = pl.concat(some.filter("contested")["name"].unique() for some in rows).implode()
        unread = sorted(self._recorded.intersection(entries["name"]).difference(self._read))
        paged: set[str] = set()

        def pages() -> Iterator[pl.DataFrame]:
            kept = self._files.frames(["name", "contested", "rows"], _among(unread))
            fresh = (pages_of(some).with_columns(contested=pl.col("name").is_in(contested)) for some in rows)
            for some in chain(kept, fresh):
                paged.update(some["name"])
                yield entries.join(some, on="name")
            rowless = entries.filter(~pl.col("name").is_in(list(paged)))
            yield rowless.with_columns(contested=False, rows=pl.lit(None, pl.Schema(FILES)["rows"]))

        is_contested = pl.col("contested") & pl.col("problem").is_null()
        replaced = entries.filter(pl.col("name").is_in(list(self._recorded))).select("name")
        self._files.replace([replaced], self._files.stage(some.with_columns(is_contested) for some in pages()))


def _among(names: list[str]) -> pc.Expression:
    return pc.field("name").isin(pa.array(names, pa.string()))
