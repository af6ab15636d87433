"""A pipeline's labelled texts, for training and evaluating."""

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.store.schemas import CURRENT
from cefrflow.store.store import Store
from cefrflow.store.views import WORDING, standing_reviews, standing_texts


def labelled_texts(pipeline: Pipeline) -> pl.DataFrame:
    """The current texts with an input label or a review, in order of id. It needs no model.

    Uncertain texts are reviewed first, so `reviewed_label` is not a random sample.
    """
    store = Store(pipeline, read_only=True)
    reviews = standing_reviews(store.reviews()).lazy().select("id", "wording", "reviewed_label")
    return (
        standing_texts(store.texts(), store.erasures())
        .filter(status=CURRENT)
        .with_columns(WORDING, pl.col("label").replace("", None))
        .join(reviews, on=["id", "wording"], how="left")
        .filter(pl.col("label").is_not_null() | pl.col("reviewed_label").is_not_null())
        .sort("id")
        .select("text", "question", "learner", "label", "reviewed_label")
        .collect()
    )
