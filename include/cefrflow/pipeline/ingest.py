"""Brings the store up to date with the sources. Every input row ends as a text or as a reject."""

import logging
from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain
from typing import TypedDict
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline import continuity
from cefrflow.pipeline.file_records import Ledger
from cefrflow.pipeline.languages import note_languages
from cefrflow.pipeline.readings import Queries, Reading, ledger_of, read_changes
from cefrflow.pipeline.refusals import refusals
from cefrflow.pipeline.reject_days import note_reject_days
from cefrflow.pipeline.review_moves import move_reviews
from cefrflow.pipeline.revisions import Changes, reject_contested, work_out
from cefrflow.pipeline.ways import ways_of
from cefrflow.store.erasing import catch_up
from cefrflow.store.schemas import ERASED_REASON, FILE_ROW
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import retrying
from cefrflow.store.views import Reject

log = logging.getLogger(__name__)
_REJECTS_LOGGED = 20
_RECORDED = ["name", *(field.name for field in FILE_ROW), "contested", "date", "path_day"]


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
    entries = ledger_of(files)
    ways = ways_of(pipeline, store, entries)
    changed = read_changes(pipeline, entries, queries, ways)
    ledger = Ledger(files, entries, changed.readings)

    documents = continuity.with_unread_parts(continuity.with_known_dates(changed, texts), changed, ledger)
    formers = continuity.former_selves(documents, changed, ledger)
    refused = refusals(pipeline, documents, formers, erasures, ways.basis.aliases)
    store.shared.add(refused.marks)
    documents = refused.documents
    succeeded = continuity.successions(formers, documents, ledger, texts)
    replaced = succeeded.pairs.map(lambda pairs: pairs.select(document_id="former_id", misread="misread"))
    departed = ledger.departed(texts, documents).join(replaced, ["document_id"], "anti")
    stored = continuity.stored_rows_of(texts, documents, departed, replaced)
    documents = continuity.holding_on(documents, stored.join(departed, ["document_id"], "semi"))

    changes, recorded = Changes(), Spool()
    held = ledger.held(documents if pipeline.has_named_ids else Spool([documents.no_rows]))
    shares = aligned("document_id", documents, Spool(chain(departed, replaced)), succeeded.inherited, stored, held)

    def revised() -> Iterator[pl.DataFrame]:
        revision, day = texts.version + 1, today(pipeline)
        for some, gone, inherited, known, holders in shares:
            if pipeline.split:  # turning `split` on or off makes a new version of every document
                some = some.with_columns(content=pl.col("content") + f"/{pipeline.split}")
            some = some.sort("at").with_columns(contested=False)
            some = reject_contested(some, holders, known) if pipeline.has_named_ids else some
            yield from work_out(pipeline, some, gone, inherited, known, revision, day, refused.ids, changes)
            recorded.add(some.select(_RECORDED))

    # The files come last: after a crash before that commit they are read again, which changes nothing.
    move_reviews(store.reviews(), succeeded.pairs, formers, texts, pipeline.split_as)
    texts.replace(changes.altered, texts.stage(revised()))
    if changed.readings:
        note_reject_days(store, changed.readings, recorded, today(pipeline))
        ledger.record(recorded)
    ways.save(store)
    return _report(changed.readings, recorded, changes)


def _report(readings: list[Reading], recorded: Spool, changes: Changes) -> Ingested:
    news = [reading.entry for reading in readings if reading.is_news]
    unreadable = [Reject(entry["name"], None, None, entry["problem"]) for entry in news if entry["problem"]]
    logged, rows, rejected, refused = unreadable[:_REJECTS_LOGGED], 0, 0, 0
    for some in recorded:
        some = some.filter(pl.col("name").is_in([entry["name"] for entry in news]))
        bad = some.filter(pl.col("reason") != ERASED_REASON).select("name", "part", "row", "reason")
        logged += [Reject(*row) for row in bad.head(_REJECTS_LOGGED - len(logged)).rows()]
        rows, rejected, refused = (
            rows + some.height,
            rejected + bad.height,
            refused + some["reason"].count() - bad.height,
        )
    for reject in logged:
        log.warning("Rejected %s", reject)
    return Ingested(
        files=len(news),
        rows=rows + len(unreadable),
        rejected=rejected + len(unreadable),
        refused=refused,
        repeated=max(0, rows - rejected - refused - changes.new - changes.edited),
        new=changes.new,
        edited=changes.edited,
        removed=changes.removed,
    )
