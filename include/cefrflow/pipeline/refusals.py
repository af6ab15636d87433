"""Keeps erased texts out as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.marks import Mark
from cefrflow.sources.rows import rows_of, whole_rows
from cefrflow.store.erasing import blanked
from cefrflow.store.erasures import Erasures
from cefrflow.store.spool import Spool


@dataclass(frozen=True)
class Refused:
    documents: Spool  # all of them, with those blanked of which nothing is left
    ids: pl.Series  # of the rows that they would have given
    marks: set[Mark]  # new ones, by which the same words are known under any other config


def refusals(
    pipeline: Pipeline, documents: Spool, formers: Spool, erasures: Erasures, aliases: Mapping[str, str]
) -> Refused:
    """`formers` are some of the documents, with the id, learner and text that they had when read in another way."""
    ids = [pl.Series("id", [], pl.String)]
    if not erasures.marks or not documents.height:
        return Refused(documents, ids[0], set())

    def as_answers(some: pl.DataFrame) -> pl.DataFrame:
        return whole_rows(some.with_row_index("revision"))

    known = erasures.plus(erasures.translated(aliases))
    for some in documents:
        known = known.plus(known.implied(as_answers(some)))
    for some in formers:
        # A column that is no longer the id may well repeat its values, so only an id made from the content is trusted.
        trusted = pl.col("misread") | pl.col("former_id").str.starts_with(pl.col("former_content")).fill_null(True)
        document = pl.when(trusted).then("former_id").otherwise("document_id")
        before = some.with_columns(document_id=document, learner=pl.coalesce("former_learner", "learner"))
        as_read = before["former_text"].fill_null(before["text"])
        known = known.plus(
            known.implied(as_answers(before)) | known.reworded(before, as_read, pipeline.expected_language)
        )

    def blank(some: pl.DataFrame) -> pl.DataFrame:
        rows = rows_of(some.with_row_index("revision"), pipeline.split_as)
        rows = rows.with_columns(erased=known.covers(rows))
        ids.append(rows.filter("erased")["id"].drop_nulls())
        emptied = rows.group_by("revision").agg(pl.col("erased").all()).filter("erased")["revision"]
        return blanked(some, known.names(some).scatter(emptied, True))

    kept = documents.map(blank)
    return Refused(kept, pl.concat(ids), set(known.marks - erasures.marks))
