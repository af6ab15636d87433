"""Finds any text, so that it can be graded."""

from datetime import date
from typing import Annotated

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.texts import WORDING, texts_of
from cefrflow.hashing import learner_hash
from cefrflow.review.queue import PAGE
from cefrflow.store.marks import SENTENCE_SUFFIX

_Typed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]
_FURTHEST = 10_000


class Search(BaseModel):
    """A text must match all that is given."""

    model_config = ConfigDict(extra="forbid")

    words: _Typed = ""
    id: _Typed = ""
    learner: _Typed = ""
    day: date | None = None
    skip: Annotated[int, Field(ge=0, le=_FURTHEST)] = 0  # answers


def find(corpus: Corpus, split_as: str | None, search: Search) -> tuple[pl.DataFrame, bool]:
    """The texts of a page of answers, the latest day first, and whether more follow."""
    words = [pl.col("text").str.contains(f"(?i){pl.escape_regex(word)}") for word in search.words.split()]
    where = [IS_CURRENT, *words]
    if search.id:
        whole = pl.Series([search.id]).str.replace(SENTENCE_SUFFIX, "").item()
        where.append(pl.col("document_id").is_in([search.id, whole]))
    if search.learner:
        where.append(pl.col("learner").is_in([learner_hash(search.learner, key) for key in corpus.store.secrets]))
    if search.day:
        where.append(pl.col("day") == search.day)
    order = pl.struct(-pl.col("day").cast(pl.Int32), "document_id")
    matching = corpus.table.scan().filter(where).select("day", "document_id")
    first = matching.top_k(search.skip + PAGE + 1, by=["day", "document_id"], reverse=[False, True])
    found = first.collect(engine="streaming").sort(order)["document_id"][search.skip :]
    shown = corpus.table.holding([found]) & pl.col("document_id").is_in(found.head(PAGE).implode()) & IS_CURRENT
    texts = pl.concat(texts_of(some, split_as) for some in corpus.answers(shown)).with_columns(WORDING)
    if search.id:
        texts = texts.filter((pl.col("id") == search.id) | (pl.col("document_id") == search.id))
    if words:  # they may lie in several of an answer's sentences
        matched = pl.sum_horizontal(words)
        texts = texts.filter(matched == matched.max().over("document_id"))
    return texts.sort(order, "start"), len(found) > PAGE
