"""The `files` table's record of which file gives which documents."""

import polars as pl

from cefrflow.pipeline.readings import Reading
from cefrflow.store.schemas import CURRENT, FILES
from cefrflow.store.table import Table
from cefrflow.store.views import file_rows, regrouped_rows

_NAME = pl.col("name")


def standing_files(files: Table, readings: list[Reading]) -> pl.LazyFrame:
    """The files whose recorded rows still count, because they were not read again."""
    read = [reading.entry["name"] for reading in readings if reading.documents is not None]
    left = [reading.entry["name"] for reading in readings if not reading.entry["present"]]
    return files.scan().filter(~_NAME.is_in(read)).with_columns(present=pl.col("present") & ~_NAME.is_in(left))


def departed_documents(files: Table, texts: Table, readings: list[Reading], documents: pl.DataFrame) -> pl.DataFrame:
    """Those that left a mirrored source, or that a corrected reading no longer gives."""

    def unless_in(holders: pl.LazyFrame, candidates: pl.LazyFrame) -> pl.DataFrame:
        unread = candidates.select("document_id").drop_nulls().collect().join(documents, on="document_id", how="anti")
        if unread.is_empty():
            return unread
        return unread.lazy().join(file_rows(holders), on="document_id", how="anti").collect()

    standing = standing_files(files, readings)
    corrected = files.scan().filter(_NAME.is_in([reading.entry["name"] for reading in readings if reading.corrects]))
    withdrawn = unless_in(standing.filter("present"), file_rows(corrected))
    left = unless_in(
        standing.filter(pl.col("present") | ~pl.col("mirror")), texts.scan().filter("mirror", status=CURRENT)
    )
    return pl.concat([withdrawn, left]).unique()


def record(files: Table, readings: list[Reading], documents: pl.DataFrame, recorded: set[str]) -> None:
    rows = documents.group_by("name").agg(pl.col("contested").any(), regrouped_rows())
    if unread := recorded & {reading.entry["name"] for reading in readings if reading.documents is None}:
        rows = pl.concat([rows, files.scan().filter(_NAME.is_in(unread)).select(rows.columns).collect()])
    described = {name: kind for name, kind in pl.Schema(FILES).items() if name not in ("rows", "contested")}
    entries = pl.DataFrame([reading.entry for reading in readings], described).join(rows, on="name", how="left")
    entries = entries.with_columns(contested=pl.col("contested").fill_null(False) & pl.col("problem").is_null())
    if recorded.isdisjoint(entries["name"]):
        files.append(entries)
    else:
        files.upsert(entries, "name")
