"""Reviews a text by its words, as the review page would."""

from cefrflow.pipeline.reviews import Review, record_review
from cefrflow.store.views import WORDING


def review_of(project, text, label):
    current = project.store.texts().scan().filter(status="current", text=text)
    return Review(**current.select("id", WORDING).collect().row(0, named=True), reviewed_label=label)


def review(project, text, label, reviewer="maja.lind"):
    record_review(project.pipeline, review_of(project, text, label), reviewer)
