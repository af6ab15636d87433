"""Removes what was erased from every table and every old table version."""

import polars as pl
import pyarrow.compute as pc

from cefrflow.store.erasures import Erasures, covered_texts, stored_rows
from cefrflow.store.schemas import ERASED_REASON, FILES
from cefrflow.store.store import Store
from cefrflow.store.summary_file import SummaryFile
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import file_rows, file_rows_in_batches, model_input, pages_of, with_reviews


def blanked(documents: pl.DataFrame, erased: pl.Series) -> pl.DataFrame:
    """An erased input row keeps its place and id, which is how `forget` can say which files still hold it."""
    return documents.with_columns(
        content=pl.when(~erased).then("content"), reason=pl.when(erased).then(pl.lit(ERASED_REASON)).otherwise("reason")
    )


def resolve_marks(store: Store) -> None:
    """Marks the words of each stored text that is erased by its id or learner."""
    erasures = store.erasures()
    store.shared.add(mark for rows in stored_rows(store.texts()) for mark in erasures.implied(rows))


def catch_up(store: Store) -> None:
    """With marks that came from another pipeline or from a dataset, or whose `forget` was interrupted."""
    if store.texts().stamp != store.erasures().digest:
        purge_erased(store)


def purge_erased(store: Store) -> pl.DataFrame:
    """Returns the id and document of each text that it deleted.

    Each table gets a commit, even with nothing to delete. A writer that had not seen the marks then starts again.
    """
    resolve_marks(store)
    erasures = store.erasures()
    purged: list[pl.DataFrame] = []

    def purge_texts() -> None:
        texts = store.texts()
        covered = covered_texts(texts, erasures)
        touched = texts.scan().filter(pl.col("document_id").is_in(covered["document_id"].implode()))
        left = touched.select("id", "revision", "document_id").join(covered.lazy(), on=["id", "revision"], how="anti")
        emptied = covered.lazy().join(left, on="document_id", how="anti").collect()["document_id"]
        # Published rows name no learner, and may have no text, so their ids are noted before anything goes.
        store.note_erased_ids(covered["id"])
        _purge_files(store, erasures, emptied)
        texts.delete(covered.select("id", "revision"))
        purged.append(covered)
        texts.sweep()

    retrying(purge_texts)
    purge_unused(store)
    retrying(lambda: store.texts().set_stamp(erasures.digest))
    return pl.concat(purged).select("id", "document_id").unique()


def purge_unused(store: Store) -> None:
    """All that was worked out from texts which are gone."""
    for drop in (drop_unused_results, drop_unused_languages, drop_unused_reviews):
        retrying(lambda drop=drop: drop(store).sweep())  # type: ignore[misc]
    SummaryFile(store).delete()


def drop_unused_results(store: Store) -> Table:
    """Under every fingerprint. Results are opened first, so one that was just added has its text in view."""
    results, texts = store.results(), store.texts().scan()
    return _keep_only(results, pl.concat(texts.select(model_input(reads_question=reads)) for reads in (False, True)))


def drop_unused_languages(store: Store) -> Table:
    return _keep_only(store.languages(), store.texts().scan().select("text_hash"))


def drop_unused_reviews(store: Store) -> Table:
    """Reviews are opened first, so one that was just added has its text in view."""
    reviews, texts = store.reviews(), store.texts().scan()
    made = reviews.scan().select("id", "wording", "reviewed_at").collect()
    reviews.delete(made.join(with_reviews(texts, made).select(made.columns).collect(), on=made.columns, how="anti"))
    return reviews


def _keep_only(table: Table, used: pl.LazyFrame) -> Table:
    (key,) = used.collect_schema()
    table.delete(table.scan().select(key).join(used, on=key, how="anti").collect())
    return table


def _purge_files(store: Store, erasures: Erasures, emptied: pl.Series) -> None:
    def is_erased(rows: pl.DataFrame) -> pl.Series:
        return erasures.names(rows) | rows["document_id"].is_in(emptied.implode()).fill_null(False)

    files = store.files()
    stale = pl.concat(
        rows.filter(is_erased(rows), pl.col("reason").ne_missing(ERASED_REASON)).select("name", "document_id")
        for rows in file_rows_in_batches(files)
    )

    def purged(pages: pl.DataFrame) -> pl.DataFrame:
        rows = file_rows(pages.lazy()).collect()
        return pages.drop("rows").unique("name").join(pages_of(blanked(rows, is_erased(rows))), on="name")

    if stale.height:
        store.note_erased_ids(stale["document_id"].drop_nulls())
        names = stale.select("name").unique()
        holding = files.frames(FILES.names, pc.field("name").isin(names["name"].to_list()))
        files.replace([names], files.stage(map(purged, holding)))
    files.sweep()
