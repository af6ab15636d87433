"""Keeps a store small and quick to open. It changes no dataset."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.hashing import hash_settings
from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.ingest import today
from cefrflow.pipeline.last_publish import last_built
from cefrflow.store.erasing import catch_up, drop_unused_languages, drop_unused_results, drop_unused_reviews
from cefrflow.store.journal import Journal
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import Snapshot

# Until then a restored file costs no GPU time, and its texts keep their days.
_KEEP_RETIRED = timedelta(days=30)
# Longer than any task, so that no reader loses a file.
_KEEP_OLD_FILES_HOURS = 48


class Compacted(TypedDict):
    files_before: int
    files_after: int


def upkeep(pipeline: Pipeline) -> Compacted:
    store = Store(pipeline)
    tables = store.tables
    before = _file_count(tables)
    catch_up(store)
    retrying(lambda: _drop_retired(pipeline, store))
    retrying(lambda: _drop_superseded(drop_unused_results(store)))
    retrying(lambda: drop_unused_languages(store))
    retrying(lambda: drop_unused_reviews(store))
    for table in tables:
        retrying(lambda table=table: table().compact())  # type: ignore[misc]
        table().vacuum(_KEEP_OLD_FILES_HOURS)
    Journal(pipeline).prune()
    current_summary(pipeline)  # compacting has put it out of date
    return Compacted(files_before=before, files_after=_file_count(tables))


def _drop_retired(pipeline: Pipeline, store: Store) -> None:
    """Never one that the dataset may still hold: `forget` could then not tell whose that row is."""
    texts, built = store.texts(), last_built(store)
    is_up_to_date = built.texts == hash_settings(texts.contents)
    before = min(today(pipeline) - _KEEP_RETIRED, date.max if is_up_to_date else built.on)
    expired = texts.scan().filter(pl.col("retired_on") < before).select("id", "revision").collect()
    if expired.height:
        # An old version stays published while its edit is pending.
        published = Snapshot(store, built.fingerprint, reads_question=built.reads_question).settled
        texts.delete(expired.join(published, on=["id", "revision"], how="anti"))


def _drop_superseded(results: Table) -> None:
    keys = results.scan().select("fingerprint", "input", "computed_at")
    results.delete(
        keys.filter(pl.col("computed_at") < pl.col("computed_at").max().over("fingerprint", "input")).collect()
    )


def _file_count(tables: list[Callable[[], Table]]) -> int:
    return sum(len(table().contents) for table in tables)
