"""Keeps erased texts out as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from cefrflow.marks import Mark
from cefrflow.sources.rows import rows_of
from cefrflow.store.erasures import Erasures


@dataclass(frozen=True)
class Refused:
    documents: pl.Series  # for each document, whether nothing is left of it
    ids: pl.Series  # of the rows that they would have given
    marks: set[Mark]  # new ones, by which the same words are known under any other config


def refusals(
    documents: pl.DataFrame,
    formers: pl.DataFrame | None,
    split: str | None,
    erasures: Erasures,
    aliases: Mapping[str, str],
) -> Refused:
    """`formers` are some of the documents, with the id and learner that another config gave them."""
    if not erasures.marks or documents.is_empty():
        return Refused(pl.repeat(False, documents.height, eager=True), pl.Series("id", [], pl.String), set())

    def as_rows(some: pl.DataFrame) -> pl.DataFrame:
        return rows_of(some.with_row_index("revision"), split)

    marks = erasures.translated(aliases)
    rows = as_rows(documents)
    marks |= erasures.plus(marks).implied(rows)
    if formers is not None:
        # A column that is no longer the id may well repeat its values, so only an id made from the content is trusted.
        trusted = pl.col("former_id").str.starts_with(pl.col("former_content")).fill_null(True)
        document = pl.when(trusted).then("former_id").otherwise("document_id")
        before = formers.with_columns(document_id=document, learner=pl.coalesce("former_learner", "learner"))
        marks |= erasures.plus(marks).implied(as_rows(before))
    rows = rows.with_columns(erased=erasures.plus(marks).covers(rows))
    emptied = rows.group_by("revision").agg(pl.col("erased").all()).filter("erased")["revision"]
    refused = erasures.plus(marks).names(documents).scatter(emptied, True)
    return Refused(refused, rows.filter("erased")["id"].drop_nulls(), marks - erasures.marks)
