"""Brings the store up to date with the sources. Every input row ends as a text or as a reject."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from typing import TypedDict
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.ledger import Queries, Reading, read_changes
from cefrflow.pipeline.revisions import Changes, reject_contested, work_out
from cefrflow.sources.documents import NO_DOCUMENTS
from cefrflow.store.erasing import blank_erased, purge_erased
from cefrflow.store.schemas import CURRENT, ERASED_REASON, FILE_ROW, FILES
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import Reject, file_rows

log = logging.getLogger(__name__)
_REJECTS_LOGGED = 20
_ORIGIN = {"name": pl.String, "source": pl.String, "path_day": pl.Date}


class Ingested(TypedDict):
    """Counts for the files that changed. An unreadable file counts as one rejected row."""

    files: int
    rows: int
    rejected: int
    refused: int  # erased earlier
    repeated: int  # known already, or in two of the files
    new: int
    edited: int
    removed: int


def ingest(pipeline: Pipeline, queries: Queries | None = None) -> Ingested:
    store = Store(pipeline)
    return retrying(lambda: _ingest(pipeline, store, queries or {}))


def today(pipeline: Pipeline) -> date:
    return datetime.now(ZoneInfo(pipeline.timezone)).date()


def _ingest(pipeline: Pipeline, store: Store, queries: Queries) -> Ingested:
    # Opened before the sources are listed, so that a slower run can never commit an older view over a newer one.
    files, texts, erased = store.files(), store.texts(), store.erased()
    ledger = {entry["name"]: entry for entry in files.scan().drop("rows").collect().to_dicts()}
    readings = read_changes(pipeline, ledger, queries, store.secret)
    documents = pl.concat(
        [NO_DOCUMENTS.with_columns(pl.lit(None, kind).alias(name) for name, kind in _ORIGIN.items())]
        + [reading.documents for reading in readings if reading.documents is not None],
        rechunk=True,
    )
    if pipeline.split:  # turning `split` on or off makes a new version of every document
        documents = documents.with_columns(content=pl.col("content") + f"/{pipeline.split}")
    documents = blank_erased(documents, erased)

    gone = _gone(pipeline, files, texts, readings, documents)
    touched = pl.concat([documents.select("document_id"), gone])
    stored = texts.scan().join(touched.lazy(), on="document_id", how="semi") if touched.height else texts.scan().clear()
    known = stored.collect()
    if pipeline.has_named_ids and documents.height:
        documents = reject_contested(documents, file_rows(_standing(files, readings).filter("present")), known)
    else:
        documents = documents.with_columns(contested=False)
    changes = work_out(pipeline, documents, gone, known, texts.version + 1, today(pipeline))
    added = changes.added.filter(~erased.covers("id"))  # one sentence of a document can be erased

    # Texts first: after a crash between the two commits the files are read again, which changes nothing.
    if changes.altered.height:
        texts.upsert(pl.concat([added, changes.altered]), "id", "revision")
    elif added.height:
        texts.append(added)
    if readings:
        _record(files, readings, documents, ledger.keys())
        if store.erased() != erased:
            purge_erased(store)
    return _report(readings, documents, changes)


def _standing(files: Table, readings: list[Reading]) -> pl.LazyFrame:
    """The files whose recorded rows still count."""
    read = [reading.entry["name"] for reading in readings if reading.documents is not None]
    left = [reading.entry["name"] for reading in readings if not reading.entry["present"]]
    name = pl.col("name")
    return files.scan().filter(~name.is_in(read)).with_columns(present=pl.col("present") & ~name.is_in(left))


def _gone(
    pipeline: Pipeline, files: Table, texts: Table, readings: list[Reading], documents: pl.DataFrame
) -> pl.DataFrame:
    """Documents that left a mirrored source, or that a corrected reading no longer gives."""

    def documents_of(some_files: pl.LazyFrame) -> pl.LazyFrame:
        return file_rows(some_files).select("document_id").drop_nulls()

    def unless_in(candidates: pl.LazyFrame, some_files: pl.LazyFrame) -> pl.DataFrame:
        unread = candidates.join(documents.lazy(), on="document_id", how="anti").collect()
        return (
            unread.lazy().join(documents_of(some_files), on="document_id", how="anti").collect()
            if unread.height
            else unread
        )

    standing = _standing(files, readings)
    found = [documents.select("document_id").clear()]
    if corrected := [reading.entry["name"] for reading in readings if reading.corrects]:
        found.append(
            unless_in(documents_of(files.scan().filter(pl.col("name").is_in(corrected))), standing.filter("present"))
        )
    mirrors = {pipeline.source_name(index) for index, source in enumerate(pipeline.sources) if source.mirrors}
    mirrors |= {reading.entry["source"] for reading in readings if reading.entry["mirror"]}
    if mirrors:
        mirrored = texts.scan().filter(pl.col("source").is_in(mirrors), status=CURRENT).select("document_id")
        found.append(unless_in(mirrored, standing.filter(pl.col("present") | ~pl.col("mirror"))))
    return pl.concat(found).unique()


def _record(files: Table, readings: list[Reading], documents: pl.DataFrame, recorded: Iterable[str]) -> None:
    rows = documents.group_by("name").agg(pl.col("contested").any(), rows=pl.struct(field.name for field in FILE_ROW))
    known = set(recorded)
    unread = [
        entry["name"] for reading in readings if reading.documents is None and (entry := reading.entry)["name"] in known
    ]
    if unread:
        rows = pl.concat([rows, files.scan().filter(pl.col("name").is_in(unread)).select(rows.columns).collect()])
    schema = pl.Schema(FILES)
    entries = pl.DataFrame(
        [reading.entry for reading in readings],
        {name: schema[name] for name in FILES.names if name not in ("rows", "contested")},
    )
    updated = entries.join(rows, on="name", how="left").with_columns(
        contested=pl.col("contested").fill_null(False) & pl.col("problem").is_null()
    )
    if known.isdisjoint(entries["name"]):
        files.append(updated)
    else:
        files.upsert(updated, "name")


def _report(readings: list[Reading], documents: pl.DataFrame, changes: Changes) -> Ingested:
    news = [reading.entry for reading in readings if reading.is_news]
    rows = documents.filter(pl.col("name").is_in([entry["name"] for entry in news]))
    rejected = rows.filter(pl.col("reason") != ERASED_REASON).select("name", "part", "row", "reason")
    unreadable = [Reject(entry["name"], None, None, entry["problem"]) for entry in news if entry["problem"]]
    for reject in [*unreadable, *(Reject(*row) for row in rejected.head(_REJECTS_LOGGED).rows())][:_REJECTS_LOGGED]:
        # Only the finding: the advice after it may list the cells of a first row that is not a header.
        log.warning("Rejected %s", replace(reject, reason=reject.reason.partition(". ")[0]))
    return Ingested(
        files=len(news),
        rows=rows.height + len(unreadable),
        rejected=rejected.height + len(unreadable),
        refused=rows.filter(reason=ERASED_REASON).height,
        repeated=max(0, rows["content"].count() - changes.new - changes.edited),
        new=changes.new,
        edited=changes.edited,
        removed=changes.removed,
    )
