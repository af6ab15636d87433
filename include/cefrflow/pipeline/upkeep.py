"""Keeps a store small and quick to open. It changes no dataset."""

from collections.abc import Callable
from datetime import timedelta
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.ingest import today
from cefrflow.store.erasing import drop_unused_results, drop_unused_reviews, purge_erased
from cefrflow.store.journal import Journal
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
    tables = [store.files, store.texts, store.results, store.reviews, store.erasures, store.state]
    before = _file_count(tables)
    if store.texts().scan().filter(store.erased().covers("id", "document_id")).select("id").collect().height:
        purge_erased(store)  # an erasure was interrupted
    retrying(lambda: _drop_retired(store.texts(), pl.col("retired_on") < today(pipeline) - _KEEP_RETIRED))
    retrying(lambda: _drop_superseded(drop_unused_results(store)))
    retrying(lambda: drop_unused_reviews(store))
    for table in tables:
        retrying(lambda table=table: table().compact())  # type: ignore[misc]
        table().vacuum(_KEEP_OLD_FILES_HOURS)
    Journal(pipeline).prune()
    current_summary(pipeline)  # compacting has put it out of date
    return Compacted(files_before=before, files_after=_file_count(tables))


def _drop_retired(texts: Table, expired: pl.Expr) -> None:
    texts.delete(texts.scan().filter(expired).select("id", "revision").collect())


def _drop_superseded(results: Table) -> None:
    keys = results.scan().select("fingerprint", "input", "computed_at")
    results.delete(
        keys.filter(pl.col("computed_at") < pl.col("computed_at").max().over("fingerprint", "input")).collect()
    )


def _file_count(tables: list[Callable[[], Table]]) -> int:
    return sum(len(table().contents) for table in tables)
