"""Reviews a text by its words, as the review page would."""

from datetime import UTC, datetime, timedelta

import polars as pl

from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.texts import WORDING, every_text
from cefrflow.grading.levels import LEVELS
from cefrflow.review.desk import Desk
from cefrflow.review.reviews import Review, record_review
from cefrflow.store.schemas import REVIEWS


def review_of(project, text, label, annotator=None):
    texts = pl.concat(map(every_text, Corpus(project.store).answers(IS_CURRENT))).filter(text=text)
    chosen = texts.sort(pl.col("start").is_null() == bool(project.pipeline.branch(annotator).split_as))
    return Review(**chosen.select("id", WORDING).row(0, named=True), reviewed_label=label)


def review(project, text, label, reviewer="maja.lind", annotator=None):
    record_review(project.pipeline, review_of(project, text, label, annotator), reviewer, annotator)


def desk(project, reviewer="maja.lind", annotator=None):
    return Desk(project.pipeline, project.pipeline.branch(annotator), reviewer)


def queued(project, reviewer="maja.lind", annotator=None, count=10):
    own = desk(project, reviewer, annotator)
    return own.queue(own.pinning.tally().shortlists, count).texts


def grade(project, text, label, reviewer="maja.lind"):
    """One that a page has shown."""
    review = Review(id=text.id, wording=text.wording, reviewed_label=label, drawn=text.is_drawn)
    record_review(project.pipeline, review, reviewer)


def grade_draws(project, count, label=lambda number: LEVELS[number % 6]):
    """In one commit, which is quicker."""
    own = desk(project)
    drawn = own.pinning.tally().shortlists["luck"].texts[:count]
    days, now = dict(project.stored("id", "day")), datetime.now(UTC)
    rows = [
        {"id": text.id, "wording": text.wording, "scale": "level", "reviewed_label": label(number), "reviewer": "anna"}
        | {"reviewed_at": now + timedelta(microseconds=number), "day": days[text.id], "drawn": True}
        for number, text in enumerate(drawn)
    ]
    project.store.reviews().append(pl.DataFrame(rows, pl.Schema(REVIEWS)))
    return [text.id for text in drawn]
