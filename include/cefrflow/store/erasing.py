"""Removes what was erased from every table and every old table version."""

import polars as pl

from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.store import Erased, Store
from cefrflow.store.summary_file import SummaryFile
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import file_rows, model_input, regrouped_rows, with_reviews


def blank_erased(rows: pl.DataFrame, erased: Erased) -> pl.DataFrame:
    """An erased input row keeps its place and id, which is how `forget` can say which files still hold it."""
    hit = erased.covers("document_id")
    return rows.with_columns(
        content=pl.when(~hit).then("content"), reason=pl.when(hit).then(pl.lit(ERASED_REASON)).otherwise("reason")
    )


def purge_erased(store: Store) -> None:
    erased = store.erased()
    retrying(lambda: _purge_texts(store.texts(), erased))
    retrying(lambda: _purge_files(store.files(), erased))
    retrying(lambda: drop_unused_results(store).sweep())
    retrying(lambda: drop_unused_reviews(store).sweep())
    SummaryFile(store).delete()


def drop_unused_results(store: Store) -> Table:
    """Under every fingerprint. Results are opened first, so one that was just added has its text in view."""
    results, texts = store.results(), store.texts().scan()
    used = pl.concat(texts.select(model_input(reads_question=reads)) for reads in (False, True))
    unused = results.scan().select("input").join(used, on="input", how="anti").collect()
    if unused.height:
        # Delta's log quotes the least and greatest key, and a text's hash would confirm a guess at the text.
        results.delete(pl.concat([unused, pl.DataFrame({"input": ["", "~"]})]))
    return results


def drop_unused_reviews(store: Store) -> Table:
    """Reviews are opened first, so one that was just added has its text in view."""
    reviews, texts = store.reviews(), store.texts().scan()
    made = reviews.scan().select("id", "wording", "reviewed_at").collect()
    key = ["id", "reviewed_at"]  # not `wording`, since Delta's log quotes what was deleted
    reviews.delete(made.select(key).join(with_reviews(texts, made).select(key).collect(), on=key, how="anti"))
    return reviews


def _purge_texts(texts: Table, erased: Erased) -> None:
    texts.delete(texts.scan().filter(erased.covers("id", "document_id")).select("id", "revision").collect())
    texts.sweep()


def _purge_files(files: Table, erased: Erased) -> None:
    stale = erased.covers("document_id") & pl.col("reason").ne_missing(ERASED_REASON)
    names = file_rows(files.scan()).filter(stale).select("name").unique().collect()
    if names.height:
        holding = files.scan().join(names.lazy(), on="name", how="semi").collect()
        rows = blank_erased(file_rows(holding.lazy()).collect(), erased)
        regrouped = rows.group_by("name").agg(regrouped_rows())
        files.upsert(holding.drop("rows").join(regrouped, on="name"), "name")
    files.sweep()
