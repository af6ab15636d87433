"""Documents as the rows that are stored and published: whole, or a sentence each."""

import polars as pl

from cefrflow.sources.documents import hashes, numbered
from cefrflow.sources.sentences import sentence_spans
from cefrflow.sources.tables import BLANK

# The same for an answer as for its sentences joined, and however its lines were wrapped.
WORDS = pl.col("text").str.replace_all(f"[{BLANK}]+", "")


def whole_rows(documents: pl.DataFrame) -> pl.DataFrame:
    return documents.with_columns(id="document_id", start=pl.lit(None, pl.Int32), end=pl.lit(None, pl.Int32))


def sentence_rows(documents: pl.DataFrame, language: str) -> pl.DataFrame:
    """A sentence's id follows its words, not its place, so an edit elsewhere in the document leaves it alone."""
    spans = [
        (row, start, end, text[start:end])
        for row, text in enumerate(documents["text"].to_list())
        for start, end in sentence_spans(text, language)
    ]
    schema = {"of": pl.UInt32, "start": pl.Int32, "end": pl.Int32, "text": pl.String}
    found = pl.DataFrame(spans, schema, orient="row")
    rows = documents.drop("text")[found["of"]].with_columns(*found, text_hash=hashes(found["text"]))
    rows = rows.with_columns(id=pl.format("{}:{}", "document_id", pl.col("text_hash").str.head(12)))
    return rows.with_columns(id=numbered("id", "of")).drop("of")


def rows_of(documents: pl.DataFrame, split_as: str | None) -> pl.DataFrame:
    """`split_as` is the language to split them by, if any."""
    return sentence_rows(documents, split_as) if split_as else whole_rows(documents)
