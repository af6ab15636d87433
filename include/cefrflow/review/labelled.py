"""A pipeline's labelled texts, for training and evaluating."""

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.texts import WORDING
from cefrflow.grading.scales import Scale
from cefrflow.review.reviews import standing_reviews
from cefrflow.store.store import Store, viewable

_COLUMNS = ["text", "question", "learner", "label", "reviewed_label", "kept"]


def labelled_texts(pipeline: Pipeline, scale: Scale, kind: str = "") -> pl.DataFrame:
    """The current texts with an input label or a review, in order of id. It needs no model.

    They are whole or split as the pipeline's annotators of that `kind` have them, or if it has none, as any do.
    Uncertain texts are reviewed first, so `reviewed_label` is not a random sample.
    """
    branches = pipeline.branches.values()
    ways = {branch.split_as for branch in branches if branch.annotator.kind == kind}
    with viewable(pipeline) as pipeline:
        corpus = Corpus(Store(pipeline, read_only=True))
        reviews = standing_reviews(corpus.store, scale).select("id", "wording", "reviewed_label")
        found = (
            rows.with_columns(WORDING, pl.col("label").replace("", None))
            .join(reviews, on=["id", "wording"], how="left")
            .filter(pl.col("label").is_not_null() | pl.col("reviewed_label").is_not_null())
            .select("id", *_COLUMNS)
            for split_as in ways or {branch.split_as for branch in branches}
            for rows in corpus.texts(split_as, IS_CURRENT)
        )
        return pl.concat(found).sort("id").drop("id")
