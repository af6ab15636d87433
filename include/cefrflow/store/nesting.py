"""Rows that the store keeps inside other rows: an answer's sentences, and a file's rows."""

import polars as pl

from cefrflow.sources.documents import hashes
from cefrflow.store.schemas import ERASED_REASON, FILE_ROW, SENTENCE

_ROWS_ON_A_PAGE = 10_000
SENTENCES = pl.struct(field.name for field in SENTENCE).alias("sentences")


def rebuilt(sentences: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Answers, with each sentence at its `start`. Only white space lay between them, or a sentence that is erased."""
    text, length = pl.col("text"), pl.col("text").str.len_chars().cast(pl.Int32)
    rows = sentences.sort(*by, "start").with_columns(end=pl.col("start") + length, languages=pl.lit(None, pl.String))
    width = (pl.col("end") - pl.col("end").shift(fill_value=0).over(by)).clip(length)
    # A sentence with no stop can only have been ended by a line.
    follows_a_stop = text.shift().over(by).str.contains(r"[.!?…]\W*$").fill_null(True)
    spaced = pl.when(follows_a_stop).then(text.str.pad_start(width)).otherwise(text.str.pad_start(width, "\n"))
    others = pl.exclude(*by, "text", "start", "end", "sentences").first()
    answers = rows.with_columns(spaced).group_by(by).agg(others, text.str.join(""), SENTENCES)
    return answers.with_columns(text_hash=hashes(answers["text"]), attempt=pl.lit(None, pl.String))


def file_rows(pages: pl.DataFrame, column: str = "rows") -> pl.DataFrame:
    """One row for each input row that the files had."""
    return pages.filter(pl.col(column).list.len() > 0).select("name", column).explode(column).unnest(column)


def pages_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `file_rows`. A long file takes several rows of the table, so that none must be held whole."""
    page = (pl.int_range(pl.len()).over("name") // _ROWS_ON_A_PAGE).alias("page")
    return with_rejects(rows.group_by("name", page).agg(rows=pl.struct(field.name for field in FILE_ROW)).drop("page"))


def with_rejects(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.with_columns(rejects=pl.col("rows").list.filter(pl.element().struct.field("reason") != ERASED_REASON))
