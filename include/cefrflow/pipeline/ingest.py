"""Brings the store up to date with the sources. Every input row ends as a text or as a reject."""

import logging
from dataclasses import replace
from datetime import date, datetime
from typing import TypedDict
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.file_records import departed_documents, record, standing_files
from cefrflow.pipeline.readings import Queries, Reading, all_documents, read_changes
from cefrflow.pipeline.reject_days import note_reject_days
from cefrflow.pipeline.revisions import Changes, reject_contested, work_out
from cefrflow.store.erasing import blank_erased, purge_erased
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.store import Store
from cefrflow.store.table import retrying
from cefrflow.store.views import Reject, file_rows, finding

log = logging.getLogger(__name__)
_REJECTS_LOGGED = 20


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
    documents = all_documents(readings)
    if pipeline.split:  # turning `split` on or off makes a new version of every document
        documents = documents.with_columns(content=pl.col("content") + f"/{pipeline.split}")
    documents = blank_erased(documents, erased)

    gone = departed_documents(files, texts, readings, documents)
    touched = pl.concat([documents.select("document_id"), gone])
    stored = texts.scan().join(touched.lazy(), on="document_id", how="semi") if touched.height else texts.scan().clear()
    known = stored.collect()
    if pipeline.has_named_ids and documents.height:
        documents = reject_contested(documents, file_rows(standing_files(files, readings).filter("present")), known)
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
        note_reject_days(store, readings, documents, today(pipeline))
        record(files, readings, documents, set(ledger))
        if store.erased() != erased:
            purge_erased(store)
    return _report(readings, documents, changes)


def _report(readings: list[Reading], documents: pl.DataFrame, changes: Changes) -> Ingested:
    news = [reading.entry for reading in readings if reading.is_news]
    rows = documents.filter(pl.col("name").is_in([entry["name"] for entry in news]))
    rejected = rows.filter(pl.col("reason") != ERASED_REASON).select("name", "part", "row", "reason")
    unreadable = [Reject(entry["name"], None, None, entry["problem"]) for entry in news if entry["problem"]]
    for reject in [*unreadable, *(Reject(*row) for row in rejected.head(_REJECTS_LOGGED).rows())][:_REJECTS_LOGGED]:
        log.warning("Rejected %s", replace(reject, reason=finding(reject.reason)))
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
