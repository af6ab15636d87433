"""Stores a person's grade for a text."""

from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
from deltalake.exceptions import CommitFailedError
from pydantic import BaseModel, ConfigDict

from cefrflow.annotators.annotator import Annotator
from cefrflow.annotators.grader import Grader
from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError, InputError
from cefrflow.store.schemas import CURRENT, REVIEWS
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import standing_texts, with_reviews

# Each review is a file, and every page reads them all.
_MOST_FILES = 40


class TextChanged(CefrflowError):
    """The text that was reviewed is not the one in the store."""


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    wording: str
    reviewed_label: str | None  # None withdraws an earlier review
    model_grade: str | None = None


def scale_of(annotator: Annotator) -> tuple[str, ...]:
    """The grades that it gives, lowest first. Empty if it gives none."""
    return annotator.scale.names if isinstance(annotator, Grader) else ()


def record_review(pipeline: Pipeline, review: Review, reviewer: str) -> None:
    scale = scale_of(pipeline.annotator)
    if not scale:
        raise InputError(f"{pipeline.name} gives no grades, so there are none to review.")
    if not {review.reviewed_label, review.model_grade} <= {*scale, None}:
        raise InputError(f"A grade must be one of {', '.join(scale)}.")
    store = Store(pipeline)

    def transaction() -> Table:
        reviews = store.reviews()  # opened first, so that an erasure meanwhile makes this start again
        made = {"reviewer": reviewer, "reviewed_at": datetime.now(UTC)}
        row = pl.DataFrame([review.model_dump() | made], pl.Schema(REVIEWS))
        current = standing_texts(store.texts(), store.erasures()).filter(status=CURRENT)
        if with_reviews(current, row).select("id").collect().is_empty():
            raise TextChanged("This text has been edited or removed since it was shown. Nothing was saved.")
        reviews.append(row)
        return reviews

    reviews = retrying(transaction)
    if len(reviews.contents) > _MOST_FILES:
        with suppress(CommitFailedError):  # the next review does it
            reviews.compact()
