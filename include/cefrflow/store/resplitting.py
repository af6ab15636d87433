"""The sentences that stored rows would have been under any language's rules, since any may have given an erased one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

import polars as pl

from cefrflow.sources.rows import sentence_rows
from cefrflow.sources.sentences import LANGUAGES, sentence_spans

# One language's sentence is at most this many of another's. The bound keeps a list of lines from being quadratic.
_MOST_PIECES = 12


def possible_sentences(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row, once for each such sentence that it overlaps, with that sentence's `text`."""
    whole, stored = rows.filter(pl.col("start").is_null()).drop_nulls("text"), rows.drop_nulls("start")
    of_whole = [sentence_rows(whole, language).select(rows.columns) for language in LANGUAGES]
    return pl.concat([stored, *of_whole, _across(stored.drop_nulls("text"))]).unique(maintain_order=True)


def _across(sentences: pl.DataFrame) -> pl.DataFrame:
    """Only white space lay between an answer's sentences, so they give the answer back."""
    sentences = sentences.sort("document_id", "revision", "start")
    touches_next = pl.col("start") + pl.col("text").str.len_chars() == pl.col("start").shift(-1)
    spaced = sentences.with_columns(pl.col("text") + pl.when(touches_next).then(pl.lit("")).otherwise(pl.lit(" ")))
    answers = spaced.with_row_index("first").group_by("document_id", "revision").agg(pl.min("first"), "text")
    found = [
        (first + place, text)
        for first, pieces in zip(answers["first"], answers["text"].to_list(), strict=True)
        for place, text in _overlaps(pieces)
    ]
    of, texts = pl.DataFrame(found, {"of": pl.UInt32, "text": pl.String}, orient="row")
    return sentences[of].with_columns(texts, id=pl.lit(None, pl.String))


def _overlaps(pieces: list[str]) -> Iterator[tuple[int, str]]:
    """The space between two pieces may have been a line end, so a sentence may begin or end at any of them."""
    answer, edges = "".join(pieces), [0, *accumulate(map(len, pieces))]
    for start, end in {span for language in LANGUAGES for span in sentence_spans(answer, language)}:
        touched = range(bisect_right(edges, start) - 1, bisect_left(edges, end))
        for first in touched:
            for last in range(first, min(first + _MOST_PIECES, touched.stop)):
                text = answer[max(start, edges[first]) : min(end, edges[last + 1])].strip()
                yield from ((place, text) for place in range(first, last + 1))
