"""Removes what was erased from every table and every old table version."""

from collections.abc import Callable
from functools import partial

import polars as pl

from cefrflow.corpus.copies import note_copies
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.learner_names import drop_unused_names
from cefrflow.corpus.ledger import among, recorded_rows
from cefrflow.corpus.redaction import Erasures, erasures_of
from cefrflow.corpus.texts import every_text, field_rows, model_input
from cefrflow.store.catalogue import reads_question
from cefrflow.store.counts import delete_counts
from cefrflow.store.nesting import file_rows, pages_of
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying

# Kinds of note: the ids of what is gone, and the answers that stay but have lost words.
GONE, CUT = "id", "cut"


def blanked(documents: pl.DataFrame, erased: pl.Series) -> pl.DataFrame:
    """An erased input row keeps its place and id, which is how `forget` can say which files still hold it."""
    return documents.with_columns(
        content=pl.when(~erased).then("content"), reason=pl.when(erased).then(pl.lit(ERASED_REASON)).otherwise("reason")
    )


def touched(applied: pl.DataFrame) -> pl.DataFrame:
    return applied.filter(pl.col("erased") | pl.col("lost").is_not_null())


def note_losses(store: Store, answers: pl.DataFrame) -> None:
    """Of `touched` answers. Published rows name no learner, and may have no text, so they are found by these notes."""
    store.note(GONE, [*answers.filter("erased")["document_id"].drop_nulls(), *answers["lost"].explode().drop_nulls()])
    store.note(
        CUT,
        answers.filter(~pl.col("erased"))
        .select(pl.format("{} {}", "text_hash", "document_id"))
        .to_series()
        .drop_nulls(),
    )


def resolve_marks(store: Store) -> None:
    """Marks the words of each stored text that is erased by its id or learner."""
    erasures = erasures_of(store)
    store.shared.add(mark for some in store.answers().frames() for mark in erasures.implied(some))


def catch_up(store: Store) -> None:
    """With marks that came from another pipeline or from a dataset, or whose `forget` was interrupted."""
    if store.answers().stamp != erasures_of(store).digest:
        purge_erased(store)


def purge_erased(store: Store) -> pl.Series:
    """Returns the ids of the answers that it deleted or shortened.

    Each table gets a commit, even with nothing to delete. A writer that had not seen the marks then starts again.
    """
    resolve_marks(store)
    erasures, version = erasures_of(store), ["document_id", "revision"]
    purged: list[pl.Series] = []

    def purge_answers() -> None:
        table = store.answers()
        found = Spool(touched(erasures.applied(some)) for some in table.frames()).collect()
        erased = found.filter("erased")
        versions = pl.concat(table.frames(version, table.holding([erased["document_id"]])))
        left = versions.join(erased, on=version, how="anti").join(erased, on="document_id", how="semi")
        note_losses(store, found)
        store.note(CUT, (f"{revision} {document}" for document, revision in left.rows()))
        _purge_ledger(store, erasures, erased.join(left, on="document_id", how="anti")["document_id"])
        table.replace([found.select(version)], table.stage([found.filter(~pl.col("erased"))]))
        purged.append(found["document_id"])
        table.sweep()

    retrying(purge_answers)
    purge_unused(store)
    retrying(lambda: _empty(store.copies()))
    retrying(lambda: store.answers().set_stamp(erasures.digest))
    note_copies(store)
    return pl.concat(purged).unique()


def purge_unused(store: Store) -> None:
    """All that was worked out from texts which are gone."""

    def swept(drop: Callable[[], Table]) -> None:
        retrying(lambda: drop().sweep())

    for fingerprint in store.fingerprints():
        swept(partial(drop_unused_results, store, fingerprint))
    swept(partial(drop_unused_reviews, store))
    swept(partial(drop_unused_names, store))
    delete_counts(store)


def drop_unused_results(store: Store, fingerprint: str) -> Table:
    """And those that were computed again. Results are opened first, so one that was just added has its text in view."""
    results, answers = store.results(fingerprint), store.answers()
    asks = reads_question(results)
    keys = [model_input(reads_question=asks, combines=combines).alias(str(combines)) for combines in (False, True)]
    texts = field_rows if "names" in results.schema.names else every_text
    used = Spool(
        texts(some).select(keys).unpivot(value_name="input").select("input").unique() for some in answers.frames()
    )
    results.delete(
        Spool(
            some.filter(
                ~pl.col("input").is_in(wanted["input"].implode())
                | (pl.col("computed_at") < pl.col("computed_at").max().over("input"))
            )
            for some, wanted in aligned("input", Spool(results.frames(["input", "computed_at"])), used)
        )
    )
    return results


def drop_unused_reviews(store: Store) -> Table:
    """Reviews are opened first, so one that was just added has its text in view."""
    reviews = store.reviews()
    made = reviews.scan().select("id", "wording").collect()
    reviews.delete([made.join(Corpus(store).with_ids(made["id"], pl.lit(True)), on=made.columns, how="anti")])
    return reviews


def _empty(table: Table) -> None:
    table.overwrite([])
    table.sweep()


def _purge_ledger(store: Store, erasures: Erasures, emptied: pl.Series) -> None:
    def is_erased(rows: pl.DataFrame) -> pl.Series:
        return erasures.names(rows) | rows["document_id"].is_in(emptied.implode()).fill_null(False)

    ledger = store.ledger()
    stale = Spool(
        rows.filter(is_erased(rows), pl.col("reason").ne_missing(ERASED_REASON)).select("name", "document_id")
        for rows in recorded_rows(ledger)
    ).collect()

    def purged(pages: pl.DataFrame) -> pl.DataFrame:
        rows = file_rows(pages)
        return pages.drop("rows", "rejects").unique("name").join(pages_of(blanked(rows, is_erased(rows))), on="name")

    if stale.height:
        store.note(GONE, stale["document_id"].drop_nulls())
        names = stale.select("name").unique()
        ledger.replace([names], ledger.stage(map(purged, ledger.frames(where=among(names["name"])))))
    ledger.sweep()
