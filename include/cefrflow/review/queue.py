"""The texts to review next, and those reviewed last."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.grading.scales import Scale
from cefrflow.results.lots import Doubted
from cefrflow.review.reviews import standing_reviews
from cefrflow.store.store import Store

_WAITING, _RECENT = 20, 10


@dataclass(frozen=True)
class ReviewQueue:
    waiting: list[dict[str, Any]]  # Doubted's fields, and the text's
    recent: list[dict[str, Any]]  # a review's columns, and the text's
    reviewed: int
    corrected: int


def review_queue(pipeline: Pipeline, scale: Scale, doubted: list[Doubted], skipped: int = 0) -> ReviewQueue:
    """`doubted` may be out of date. The words come from the store, so an edited or erased text is never shown."""
    store = Store(pipeline, read_only=True)
    reviews = standing_reviews(store, scale)
    done = set(reviews["wording"])
    waiting = [text.model_dump() for text in doubted if text.wording not in done and text.grade in scale.names]
    waiting, recent = waiting[skipped : skipped + _WAITING], reviews.reverse().head(_RECENT).to_dicts()
    named = Corpus(store).with_ids(row["id"] for row in (*waiting, *recent))
    found = named.select("id", "wording", "text", "question", "label", "day", "source").to_dicts()
    texts = {(text["id"], text["wording"]): text for text in found}

    def with_texts(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [row | text for row in rows if (text := texts.get((row["id"], row["wording"])))]

    corrected = reviews.filter(pl.col("reviewed_label") != pl.col("model_grade")).height
    return ReviewQueue(with_texts(waiting), with_texts(recent), reviews.height, corrected)
