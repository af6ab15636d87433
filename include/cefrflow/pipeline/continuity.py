"""Recognises a stored document in a row that now reads differently, so that it is neither doubled nor removed."""

import polars as pl

from cefrflow.marks import SENTENCE_SUFFIX
from cefrflow.pipeline.readings import Reading, joined
from cefrflow.sources.dates import AMBIGUOUS
from cefrflow.sources.documents import numbered
from cefrflow.sources.rows import WORDS
from cefrflow.store.schemas import CURRENT, ERASED_REASON
from cefrflow.store.table import Table
from cefrflow.store.views import file_rows

PLACE = ["name", "part", "row"]
# A document's `content`, less the way it was split.
UNSPLIT = pl.col("content").str.head(32)
_FORMER = {"document_id": "former_id", "content": "former_content", "learner": "former_learner"}


def with_known_dates(documents: pl.DataFrame, readings: list[Reading], texts: Table) -> pl.DataFrame:
    """One date in another order makes a file's others ambiguous. Those that were read before keep their meaning."""
    rows = documents.with_row_index("at")
    ambiguous = rows.filter(reason=AMBIGUOUS)
    if ambiguous.is_empty():
        return documents
    stored = texts.scan().filter(status=CURRENT).select("document_id", UNSPLIT).collect()
    meanings = joined([reading.otherwise for reading in readings]).drop_nulls("date")
    known = meanings.join(stored, on=["document_id", "content"], how="semi").unique([*PLACE, "content"])
    sure = known.filter(pl.len().over(PLACE) == 1).join(ambiguous.select(*PLACE, "at"), on=PLACE, nulls_equal=True)
    return rows.update(sure.select("at", "document_id", "content", "date", "reason"), "at", include_nulls=True).drop(
        "at"
    )


def former_selves(documents: pl.DataFrame, readings: list[Reading], files: Table) -> pl.DataFrame:
    """The documents that had, or would have had, another id or learner. Each has the columns of _FORMER as well."""
    corrected = files.scan().filter(pl.col("name").is_in([each.entry["name"] for each in readings if each.corrects]))
    columns = [*PLACE, *_FORMER]
    otherwise = joined([reading.otherwise for reading in readings]).select(columns)
    earlier = pl.concat([file_rows(corrected).select(columns).collect(), otherwise])
    earlier = earlier.drop_nulls("document_id").with_columns(UNSPLIT).rename(_FORMER)
    differs = pl.col("document_id").ne_missing("former_id") | pl.col("learner").ne_missing("former_learner")
    return documents.join(earlier, on=PLACE, nulls_equal=True, maintain_order="left").filter(differs)


def successions(formers: pl.DataFrame, documents: pl.DataFrame, holders: pl.LazyFrame, texts: Table) -> pl.DataFrame:
    """The `former_id` of each stored document that a row now gives as `document_id`, and that no file still gives."""
    pairs = formers.drop_nulls("content").join(documents, left_on="former_id", right_on="document_id", how="anti")
    if pairs.is_empty():
        return pairs.select("former_id", "document_id")
    stored = texts.scan().filter(status=CURRENT).select(former_id="document_id", former_content=UNSPLIT)
    return (
        pairs.lazy()
        .join(stored, on=["former_id", "former_content"], how="semi")
        .join(file_rows(holders), left_on="former_id", right_on="document_id", how="anti")
        .select("former_id", "document_id")
        .unique(maintain_order=True)
        .collect()
    )


def holding_on(documents: pl.DataFrame, leaving: pl.DataFrame) -> pl.DataFrame:
    """A rejected row takes the id of a stored document with its words that would leave, and so keeps that one.

    `leaving` are those documents' texts.
    """
    is_bad = pl.col("document_id").is_null() & (pl.col("reason") != ERASED_REASON)
    rows = documents.with_row_index("at")
    bad = rows.filter(is_bad).select("at", WORDS).with_columns(text=numbered("text"))
    answers = leaving.filter(status=CURRENT).sort("document_id", "start").group_by("document_id", maintain_order=True)
    held = answers.agg(WORDS.str.join("")).with_columns(text=numbered("text")).join(bad, on="text")
    return rows.update(held.select("at", "document_id"), on="at").drop("at")


def move_reviews(reviews: Table, succeeded: pl.DataFrame) -> None:
    """To the new ids. A review still applies only to the words that the reviewer read."""
    if succeeded.is_empty():
        return
    made = reviews.scan().with_columns(former_id=pl.col("id").str.replace(SENTENCE_SUFFIX, "")).collect()
    if (moved := made.join(succeeded, on="former_id")).height:
        reviews.append(
            moved.with_columns(id=pl.col("document_id") + pl.col("id").str.strip_prefix(pl.col("former_id")))
        )
        reviews.delete(moved.select("id", "reviewed_at"))
