"""The record of which file gives which answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from itertools import chain

import polars as pl

from cefrflow.corpus.corpus import IS_CURRENT
from cefrflow.store.nesting import file_rows, pages_of
from cefrflow.store.schemas import LEDGER
from cefrflow.store.spool import Spool
from cefrflow.store.table import Table

_DESCRIBED = {name: kind for name, kind in pl.Schema(LEDGER).items() if name not in ("rows", "rejects")}


@dataclass(frozen=True)
class FileRecord:
    name: str
    source: str | None = None
    version: str = ""  # empty if it could not be opened, so that it is tried again
    settings: str = ""  # a hash of those that it was read with
    size: int = 0
    sha256: str | None = None
    mirror: bool = False
    present: bool = False
    contested: bool = False  # a row lost its id to another file, and gets a new chance when files change
    problem: str | None = None  # why the whole file is rejected. Its rows are then from its last good reading
    problem_day: date | None = None
    licenses: Sequence[str] = ()


@dataclass(frozen=True)
class Reading:
    record: FileRecord
    has_rows: bool = False  # if not, those of the last reading stand
    has_unread_parts: bool = False
    # The file begins with all the bytes that it had. What it no longer gives was then never a text: it was half of
    # a copy in progress, or was read with other settings.
    corrects: bool = False
    is_reread: bool = False  # with the settings of the last reading, and better readers
    is_news: bool = True


def file_records(ledger: Table) -> dict[str, FileRecord]:
    rows = ledger.scan().select(*_DESCRIBED).unique("name").collect()
    return {row["name"]: FileRecord(**row) for row in rows.to_dicts()}


def recorded_rows(
    ledger: Table, where: pl.Expr | None = None, files: list[str] | None = None
) -> Iterator[pl.DataFrame]:
    return map(file_rows, ledger.frames(["name", "rows"], where, files))


def among(names: Iterable[str]) -> pl.Expr:
    return pl.col("name").is_in(pl.Series(list(names), dtype=pl.String).implode())


class Ledger:
    """The table as it will stand once `readings` are recorded, less the rows that they give."""

    def __init__(self, table: Table, recorded: Mapping[str, FileRecord], readings: list[Reading]) -> None:
        self._table, self._recorded, self._readings = table, recorded, readings
        self._read = [reading.record.name for reading in readings if reading.has_rows]
        self._left = [reading.record.name for reading in readings if not reading.record.present]

    def rows_of(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """From these files' last reading."""
        return recorded_rows(self._table, among(names))

    def held(self, documents: Spool, *, by_any_archive: bool = False) -> Spool:
        """The rows that give these ids in the present files that were not read, and perhaps a few others.

        A file that is not mirrored is an archive: it can count even after it has left.
        """
        present = pl.col("present") & ~among(self._left)
        standing = ~among(self._read) & (present | ~pl.col("mirror") if by_any_archive else present)
        wanted = documents.may_hold("document_id")
        return Spool(
            rows.filter(wanted) for rows in recorded_rows(self._table, standing, None if documents.height else [])
        )

    def departed(self, answers: Table, documents: Spool) -> Spool:
        """The answers that left a mirrored source, or that a corrected reading no longer gives."""
        corrected = [reading.record.name for reading in self._readings if reading.corrects]
        reread = [reading.record.name for reading in self._readings if reading.corrects and reading.is_reread]
        mirrored = [
            name for name in (*self._read, *self._left) if name in self._recorded and self._recorded[name].mirror
        ]

        def no_longer_given(names: list[str]) -> Spool:
            given = Spool(
                rows.drop_nulls("document_id").select("document_id", misread=among(reread) & (names is corrected))
                for rows in self.rows_of(names)
            )
            return (
                given.join(documents.map(lambda rows: rows.select("document_id")), ["document_id"], "anti")
                if given.height
                else given
            )

        stale, leaving = no_longer_given(corrected), no_longer_given(mirrored)
        is_mirror = answers.holding(rows["document_id"] for rows in leaving) & pl.col("mirror") & IS_CURRENT
        leaving = leaving.join(Spool(answers.frames(["document_id"], is_mirror)), ["document_id"], "semi")
        return Spool(
            chain(
                stale.join(self.held(stale), ["document_id"], "anti"),
                leaving.join(self.held(leaving, by_any_archive=True), ["document_id"], "anti"),
            )
        )

    def record(self, rows: Spool) -> None:
        """`rows` have a file's `name`, the columns of FILE_ROW, and `contested`."""
        records = pl.DataFrame([asdict(reading.record) for reading in self._readings], _DESCRIBED).drop("contested")
        contested = pl.concat(some.filter("contested")["name"].unique() for some in rows)
        known = records.filter(among(self._recorded)).select("name")
        paged: set[str] = set()

        def pages() -> Iterator[pl.DataFrame]:
            kept = self._table.frames(
                ["name", "contested", "rows", "rejects"], among(known["name"]) & ~among(self._read)
            )
            for some in chain(kept, (pages_of(some).with_columns(contested=among(contested)) for some in rows)):
                paged.update(some["name"])
                yield records.join(some, on="name")
            nothing = pl.lit(None, pl.Schema(LEDGER)["rows"])
            yield records.filter(~among(paged)).with_columns(contested=False, rows=nothing, rejects=nothing)

        is_contested = pl.col("contested") & pl.col("problem").is_null()
        self._table.replace([known], self._table.stage(some.with_columns(is_contested) for some in pages()))
