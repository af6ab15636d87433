"""Teachers' grades: storing one, and reading them back."""

from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
from deltalake.exceptions import CommitFailedError
from pydantic import BaseModel, ConfigDict

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import CefrflowError, InputError
from cefrflow.grading.scales import Scale
from cefrflow.models.annotator import Annotator
from cefrflow.models.grader import Grader
from cefrflow.store.schemas import REVIEWS
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying

TEXT = ["id", "wording"]
# Each review is a file, and every page reads them all.
_MOST_FILES = 40


class TextChanged(CefrflowError):
    """The text that was reviewed is not the one in the store."""


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    wording: str
    reviewed_label: str | None  # None withdraws this reviewer's earlier review
    model_grade: str | None = None
    drawn: bool = False


def scale_of(annotator: Annotator) -> tuple[str, ...]:
    """The grades that it gives, lowest first. Empty if it gives none."""
    return annotator.scale.names if isinstance(annotator, Grader) else ()


def every_review(store: Store, scale: Scale) -> pl.DataFrame:
    """Oldest first."""
    return store.reviews().scan().filter(scale=scale.noun).sort("reviewed_at").collect()


def opinions(reviews: pl.DataFrame) -> pl.DataFrame:
    """Each reviewer's latest of each text, unless they withdrew it."""
    return reviews.unique([*TEXT, "reviewer"], keep="last", maintain_order=True).drop_nulls("reviewed_label")


def standing(reviews: pl.DataFrame) -> pl.DataFrame:
    """The latest opinion of each text."""
    return opinions(reviews).unique(TEXT, keep="last", maintain_order=True)


def draws(reviews: pl.DataFrame) -> pl.DataFrame:
    """Of each text that was drawn at random, the grade that it got unseen. Second thoughts do not change it."""
    return standing(reviews.filter(pl.col("drawn") | pl.col("reviewed_label").is_null()))


def changed_since(reviews: pl.DataFrame, moment: datetime | None) -> int:
    """How many texts have another `reviewed_label` than they had then."""
    earlier = reviews.filter(pl.col("reviewed_at") <= moment) if moment else reviews.clear()
    labels = pl.concat(standing(some).select(*TEXT, "reviewed_label") for some in (earlier, reviews))
    return labels.unique(keep="none").n_unique(TEXT)


def standing_reviews(store: Store, scale: Scale) -> pl.DataFrame:
    return standing(every_review(store, scale))


def texts_reviewed(corpus: Corpus, reviews: pl.DataFrame) -> pl.DataFrame:
    """In their order, with their texts' columns. Those of a text that has been edited since are left out."""
    return reviews.drop("day", strict=False).join(
        corpus.with_ids(reviews["id"].unique()), on=TEXT, maintain_order="left"
    )


def record_review(pipeline: Pipeline, review: Review, reviewer: str, annotator: str | None = None) -> pl.DataFrame:
    """It counts for every grader that has the same text and scale. Returns that text."""
    grader = pipeline.branch(annotator).annotator
    if not isinstance(grader, Grader):
        raise InputError(f"{annotator or pipeline.name} gives no grades, so there are none to review.")
    if not {review.reviewed_label, review.model_grade} <= {*grader.scale.names, None}:
        raise InputError(f"A grade must be one of {', '.join(grader.scale.names)}.")
    store = Store(pipeline)

    def transaction() -> tuple[Table, pl.DataFrame]:
        reviews = store.reviews()  # opened first, so that an erasure meanwhile makes this start again
        text = Corpus(store).with_ids([review.id]).filter(wording=review.wording)
        if text.is_empty():
            raise TextChanged("This text has been edited or removed since it was shown.")
        made = {
            "scale": grader.scale.noun,
            "reviewer": reviewer,
            "reviewed_at": datetime.now(UTC),
            "day": text["day"][0],
        }
        reviews.append(pl.DataFrame([review.model_dump() | made], pl.Schema(REVIEWS)))
        return reviews, text

    reviews, text = retrying(transaction)
    if len(reviews.files) > _MOST_FILES:
        with suppress(CommitFailedError):  # the next review does it
            reviews.compact()
    return text
