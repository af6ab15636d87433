"""Reviews a text by its words, as the review page would."""

import polars as pl

from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.texts import WORDING, every_text
from cefrflow.review.reviews import Review, record_review


def review_of(project, text, label, annotator=None):
    texts = pl.concat(map(every_text, Corpus(project.store).answers(IS_CURRENT))).filter(text=text)
    chosen = texts.sort(pl.col("start").is_null() == bool(project.pipeline.branch(annotator).split_as))
    return Review(**chosen.select("id", WORDING).row(0, named=True), reviewed_label=label)


def review(project, text, label, reviewer="maja.lind", annotator=None):
    record_review(project.pipeline, review_of(project, text, label, annotator), reviewer, annotator)
