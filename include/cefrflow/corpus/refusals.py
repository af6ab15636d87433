"""Keeps erased words out as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.purge import blanked, touched
from cefrflow.corpus.redaction import Erasures
from cefrflow.corpus.texts import UNDESCRIBED
from cefrflow.store.marks import Mark
from cefrflow.store.spool import Spool


@dataclass(frozen=True)
class Refused:
    documents: Spool  # all of them: shortened, or blanked if nothing is left
    touched: pl.DataFrame  # those, as `note_losses` takes them
    marks: set[Mark]  # new ones, by which the same words are known under any other config


def refusals(
    pipeline: Pipeline, documents: Spool, formers: Spool, erasures: Erasures, aliases: Mapping[str, str]
) -> Refused:
    """`formers` are some of the documents, with the id, learner and text that they had when read in another way."""
    columns = ["name", "document_id", "text_hash", "erased", "lost"]
    found = [erasures.applied(documents.no_rows).select(columns)]
    if not erasures.marks or not documents.height:
        return Refused(documents, found[0], set())
    known = erasures.plus(erasures.translated(aliases))
    for some in documents:
        known = known.plus(known.implied(some))
    for some in formers:
        # A column that is no longer the id may well repeat its values, so only an id made from the content is trusted.
        trusted = pl.col("misread") | pl.col("former_id").str.starts_with(pl.col("former_content")).fill_null(True)
        document = pl.when(trusted).then("former_id").otherwise("document_id")
        before = some.with_columns(
            document_id=document, learner=pl.coalesce("former_learner", "learner"), **UNDESCRIBED
        )
        as_read = before["former_text"].fill_null(before["text"])
        known = known.plus(known.implied(before) | known.reworded(before, as_read, pipeline.split_as or "any"))

    def redacted(some: pl.DataFrame) -> pl.DataFrame:
        applied = known.applied(some, pipeline.split_as)
        found.append(touched(applied).select(columns))
        return blanked(applied.select(some.columns), applied["erased"])

    kept = documents.map(redacted)
    return Refused(kept, pl.concat(found), set(known.marks - erasures.marks))
