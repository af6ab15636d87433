"""Brings the store up to date with the sources. Every input row ends as a text or as a reject."""

import logging
from collections.abc import Iterator
from itertools import chain
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus import continuity
from cefrflow.corpus.changed_files import Queries, read_changes
from cefrflow.corpus.checks import Checks
from cefrflow.corpus.copies import note_copies
from cefrflow.corpus.learner_names import remember_names
from cefrflow.corpus.ledger import Ledger, Reading, among, file_records
from cefrflow.corpus.name_parts import remember_parts
from cefrflow.corpus.purge import catch_up
from cefrflow.corpus.redaction import erasures_of
from cefrflow.corpus.refusals import refusals
from cefrflow.corpus.rejects import Reject
from cefrflow.corpus.review_moves import move_reviews
from cefrflow.corpus.revisions import Changes, reject_contested, work_out
from cefrflow.corpus.texts import described
from cefrflow.corpus.ways import ways_of
from cefrflow.store.schemas import ERASED_REASON, FILE_ROW
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import retrying

log = logging.getLogger(__name__)
_REJECTS_LOGGED = 20
_RECORDED = ["name", *(field.name for field in FILE_ROW), "contested"]
_DESCRIBED = "described"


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
    _describe_stored(pipeline, store)
    note_copies(store)
    return ingested


def _ingest(pipeline: Pipeline, store: Store, queries: Queries) -> Ingested:
    # Opened before the sources are listed, so that a slower run can never commit an older view over a newer one.
    table, answers, names, erasures = store.ledger(), store.answers(), store.learners(), erasures_of(store)
    records = file_records(table)
    ways = ways_of(pipeline, store, records)
    changed = read_changes(pipeline, records, queries, ways)
    if not changed.readings:
        ways.save(store)
        return _report([], Spool([changed.documents.no_rows]), Changes())
    ledger = Ledger(table, records, changed.readings)
    remember_parts(store, ways.basis.name_parts)

    documents = continuity.with_unread_parts(continuity.with_known_dates(changed, answers), changed, ledger)
    formers = continuity.former_selves(documents, changed, ledger)
    refused = refusals(pipeline, documents, formers, erasures, ways.basis.aliases)
    store.shared.add(refused.marks)
    documents = refused.documents
    succeeded = continuity.successions(formers, documents, ledger, answers)
    replaced = succeeded.pairs.map(lambda pairs: pairs.select(document_id="former_id", misread="misread"))
    departed = ledger.departed(answers, documents).join(replaced, ["document_id"], "anti")
    stored = continuity.stored_rows_of(answers, documents, departed, replaced)
    documents = continuity.holding_on(documents, stored.join(departed, ["document_id"], "semi"))

    changes, recorded = Changes(), Spool()
    # Only an id that is stored can be held by another file.
    held = ledger.held(
        stored.join(documents, ["document_id"], "semi") if pipeline.has_named_ids else Spool([stored.no_rows])
    )
    shares = aligned("document_id", documents, Spool(chain(departed, replaced)), succeeded.inherited, stored, held)

    def revised() -> Iterator[pl.DataFrame]:
        revision = answers.greatest("arrival") + 1
        day = pl.when(pl.col("reason").is_not_null()).then(pl.coalesce("date", "path_day", pl.lit(pipeline.today)))
        for some, gone, inherited, known, holders in shares:
            some = some.sort("at").with_columns(contested=False)
            some = reject_contested(some, holders, known) if pipeline.has_named_ids else some
            yield from work_out(pipeline, some, gone, inherited, known, revision, changes)
            recorded.add(some.with_columns(day=day).select(_RECORDED))

    # The ledger comes last: after a crash before that commit the files are read again, which changes nothing.
    move_reviews(store.reviews(), succeeded.pairs, formers, answers, pipeline.split_as)
    if not answers.files:
        store.state.update(_DESCRIBED, lambda _saved: _needs(pipeline))
    answers.replace(changes.altered, answers.stage(revised()))
    remember_names(names, ways.basis.names, recorded)
    ledger.record(recorded)
    ways.save(store)
    return _report(changed.readings, recorded, changes)


def _describe_stored(pipeline: Pipeline, store: Store) -> None:
    """Once, when an annotator first needs sentences, languages or attempts. It needs no source file."""

    def transaction() -> None:
        answers = store.answers()
        answers.overwrite(described(some, pipeline) for some in answers.frames())

    if set(_needs(pipeline)).difference(store.state.read(_DESCRIBED) or ()):
        retrying(transaction)
    store.state.update(_DESCRIBED, lambda _saved: _needs(pipeline))


def _needs(pipeline: Pipeline) -> list[str]:
    checked = {bool(branch.split_as) for branch in pipeline.branches.values() if branch.language != "any"}
    needs = {"sentences": pipeline.split_as, "languages": False in checked, "languages of sentences": True in checked}
    needs["attempts"] = any(Checks.of(branch).attempts for branch in pipeline.branches.values())
    return [need for need, is_needed in needs.items() if is_needed]


def _report(readings: list[Reading], recorded: Spool, changes: Changes) -> Ingested:
    news = [reading.record for reading in readings if reading.is_news]
    unreadable = [Reject(record.name, None, None, record.problem) for record in news if record.problem]
    logged, rows, rejected, refused = unreadable[:_REJECTS_LOGGED], 0, 0, 0
    for some in recorded:
        some = some.filter(among(record.name for record in news))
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
