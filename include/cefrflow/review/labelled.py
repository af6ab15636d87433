"""A pipeline's labelled texts, for training and evaluating."""

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.texts import WORDING
from cefrflow.grading.scales import Scale
from cefrflow.review.reviews import TEXT, draws, every_review, standing
from cefrflow.store.store import Store, viewable

_LABELS = ["label", "reviewed_label"]
_COLUMNS = ["text", "question", "learner", *_LABELS, "kept"]


def labelled_texts(pipeline: Pipeline, scale: Scale, kind: str = "") -> pl.DataFrame:
    """The current texts with an input label or a review, in order of id. It needs no model.

    An input label is a whole answer's. Sentences come too if the pipeline's annotators of that `kind` split, or if it
    has none, if any do. A random draw counts as an input label, and any other review is of a text chosen as hard.
    """
    branches = pipeline.branches.values()
    ways = {branch.split_as for branch in branches if branch.annotator.kind == kind}
    # So that an answer and its sentences stay on one side of a split.
    learner = pl.coalesce("learner", "document_id")
    with viewable(pipeline) as pipeline:
        corpus = Corpus(Store(pipeline, read_only=True))
        made = every_review(corpus.store, scale)
        reviews = standing(made).select(*TEXT, "reviewed_label")
        reviews = reviews.join(draws(made).select(*TEXT, unseen="reviewed_label"), on=TEXT, how="left")
        found = pl.concat(
            rows.with_columns(WORDING, learner)
            .join(reviews, on=TEXT, how="left")
            .with_columns(label=pl.coalesce(pl.col("label").replace("", None), "unseen"))
            .filter(pl.any_horizontal(pl.col(_LABELS).is_not_null()))
            .select("document_id", *TEXT, *_COLUMNS)
            for split_as in {None, *(ways or (branch.split_as for branch in branches))}
            for rows in corpus.texts(split_as, IS_CURRENT)
        )
    # An answer of one sentence is there twice.
    merged = found.sort("id").group_by("document_id", "wording", maintain_order=True)
    return merged.agg(pl.col(_COLUMNS).drop_nulls().first()).select(_COLUMNS)
