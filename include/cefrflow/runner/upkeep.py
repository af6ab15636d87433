"""Keeps a store small and quick to open. It changes no dataset."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.audit import missing_answers
from cefrflow.corpus.corpus import STANDS
from cefrflow.corpus.learner_names import drop_unused_names
from cefrflow.corpus.purge import catch_up, drop_unused_results, drop_unused_reviews
from cefrflow.hashing import hash_settings
from cefrflow.publishing.memory import first_release, last_built
from cefrflow.report.summary import current_summary
from cefrflow.store.journal import Journal
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying

# Until then a restored file costs no GPU time, and its texts keep their days.
_KEEP_RETIRED = timedelta(days=30)
# Longer than any task, so that no reader loses a file.
_KEEP_OLD_FILES_HOURS = 48


class Compacted(TypedDict):
    files_before: int
    files_after: int


def upkeep(pipeline: Pipeline) -> Compacted:
    store = Store(pipeline)
    before = _file_count(store.tables)
    catch_up(store)
    retrying(lambda: _drop_retired(pipeline, store))
    for fingerprint in store.fingerprints():
        retrying(partial(drop_unused_results, store, fingerprint))
    retrying(lambda: drop_unused_reviews(store))
    retrying(lambda: drop_unused_names(store))
    for table in (tables := store.tables):
        retrying(lambda table=table: table().compact())  # type: ignore[misc]
        table().vacuum(_KEEP_OLD_FILES_HOURS)
    Journal(pipeline).prune()
    # Now, so that the next night need not look through the new files.
    current_summary(pipeline)
    missing_answers(store)
    return Compacted(files_before=before, files_after=_file_count(tables))


def _drop_retired(pipeline: Pipeline, store: Store) -> None:
    """Never one that the dataset or a release may still hold: `forget` could then not tell whose that row is."""
    answers, built = store.answers(), list(last_built(store).configs.values())
    is_all_known = len(built) == len(pipeline.branches)
    published = [date.max if each.answers == hash_settings(answers.files) else each.on for each in built]
    published.append(first_release(store) or date.max)
    expired = pl.col("retired_on") < min(
        pipeline.today - _KEEP_RETIRED, *published, date.max if is_all_known else date.min
    )
    if any(each.had_pending for each in built):  # an old version stays published while its edit is pending
        expired &= ~STANDS
    answers.delete(Spool(answers.frames(["document_id", "revision"], expired)))


def _file_count(tables: list[Callable[[], Table]]) -> int:
    return sum(len(table().files) for table in tables)
