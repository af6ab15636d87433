"""Brings the store up to date with the sources. Every input row ends as a text or as a reject."""

import logging
from datetime import date, datetime
from typing import TypedDict
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.continuity import former_selves, holding_on, move_reviews, successions, with_known_dates
from cefrflow.pipeline.file_records import departed_documents, record, standing_files
from cefrflow.pipeline.languages import note_languages
from cefrflow.pipeline.readings import Queries, Reading, joined, ledger_of, read_changes
from cefrflow.pipeline.refusals import refusals
from cefrflow.pipeline.reject_days import note_reject_days
from cefrflow.pipeline.revisions import Changes, reject_contested, work_out
from cefrflow.pipeline.ways import ways_of
from cefrflow.store.erasing import blanked, catch_up
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import Reject, file_rows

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
    ingested = retrying(lambda: _ingest(pipeline, store, queries or {}))
    catch_up(store)
    note_languages(store, pipeline.expected_language)
    return ingested


def today(pipeline: Pipeline) -> date:
    return datetime.now(ZoneInfo(pipeline.timezone)).date()


def _ingest(pipeline: Pipeline, store: Store, queries: Queries) -> Ingested:
    # Opened before the sources are listed, so that a slower run can never commit an older view over a newer one.
    files, texts, erasures = store.files(), store.texts(), store.erasures()
    ledger = ledger_of(files)
    ways = ways_of(pipeline, store, ledger)
    readings = read_changes(pipeline, ledger, queries, ways)
    documents = with_known_dates(joined([reading.documents for reading in readings]), readings, texts)
    formers = former_selves(documents, readings, files)
    refused = refusals(documents, formers, pipeline.split, erasures, ways.basis.aliases)
    store.shared.add(refused.marks)
    documents = blanked(documents, refused.documents)
    if pipeline.split:  # turning `split` on or off makes a new version of every document
        documents = documents.with_columns(content=pl.col("content") + f"/{pipeline.split}")

    holders = standing_files(files, readings).filter("present")
    succeeded = successions(formers, documents, holders, texts)
    replaced = succeeded.select(document_id="former_id")
    gone = pl.concat([departed_documents(files, texts, readings, documents), replaced]).unique()
    known = _stored(texts, pl.concat([documents.select("document_id"), gone]))
    documents = holding_on(documents, known.join(gone.join(replaced, on="document_id", how="anti"), on="document_id"))
    gone = gone.join(documents, on="document_id", how="anti")
    if pipeline.has_named_ids and documents.height:
        documents = reject_contested(documents, file_rows(holders), known)
    else:
        documents = documents.with_columns(contested=False)
    changes = work_out(pipeline, documents, gone, succeeded, known, texts.version + 1, today(pipeline))
    added = changes.added.filter(~pl.col("id").is_in(refused.ids.implode()))  # one sentence can be erased

    # The files come last: after a crash before that commit they are read again, which changes nothing.
    move_reviews(store.reviews(), succeeded)
    if changes.altered.height:
        texts.upsert(pl.concat([added, changes.altered]), "id", "revision")
    elif added.height:
        texts.append(added)
    if readings:
        note_reject_days(store, readings, documents, today(pipeline))
        record(files, readings, documents, set(ledger))
    ways.save(store)
    return _report(readings, documents, changes)


def _stored(texts: Table, documents: pl.DataFrame) -> pl.DataFrame:
    rows = texts.scan()
    return (rows.join(documents.lazy(), on="document_id", how="semi") if documents.height else rows.clear()).collect()


def _report(readings: list[Reading], documents: pl.DataFrame, changes: Changes) -> Ingested:
    news = [reading.entry for reading in readings if reading.is_news]
    rows = documents.filter(pl.col("name").is_in([entry["name"] for entry in news]))
    rejected = rows.filter(pl.col("reason") != ERASED_REASON).select("name", "part", "row", "reason")
    unreadable = [Reject(entry["name"], None, None, entry["problem"]) for entry in news if entry["problem"]]
    for reject in [*unreadable, *(Reject(*row) for row in rejected.head(_REJECTS_LOGGED).rows())][:_REJECTS_LOGGED]:
        log.warning("Rejected %s", reject)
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
