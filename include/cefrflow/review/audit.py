"""What teachers' grades say of a model: whether its ranges hold, and whether it agrees as well as they do."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.scales import COVERAGE, Scale
from cefrflow.hashing import hash_settings
from cefrflow.results.pinning import Graded, Pinning
from cefrflow.review.reviews import TEXT, draws, opinions, texts_reviewed
from cefrflow.store.counts import Counts

RIGHT, NEAR, MISSED = "right", "in the range", "outside it"
_LATEST = 50
# Of ranges that do hold, each of the three looks raises a false alarm this often.
_CHANCE_OF_ALARM = 0.01


class Checked(BaseModel):
    outcomes: Counter[str] = Counter()

    @property
    def texts(self) -> int:
        return self.outcomes.total()

    @property
    def accuracy(self) -> float:
        return self.outcomes[RIGHT] / self.texts

    @property
    def coverage(self) -> float:
        return 1 - self.outcomes[MISSED] / self.texts

    @property
    def is_too_low(self) -> bool:
        texts, held = self.texts, np.arange(self.texts - self.outcomes[MISSED] + 1)
        ways = [math.lgamma(texts + 1) - math.lgamma(some + 1) - math.lgamma(texts - some + 1) for some in held]
        chances = np.exp(ways + held * math.log(COVERAGE) + (texts - held) * math.log(1 - COVERAGE))
        return bool(chances.sum() < _CHANCE_OF_ALARM)


class Agreement(BaseModel):
    exact: float
    adjacent: float
    qwk: float | None

    @classmethod
    def of(cls, scale: Scale, pairs: Sequence[tuple[str, str]]) -> Self:
        one, other = (np.array([scale.names.index(grade) for grade in side]) for side in zip(*pairs, strict=True))
        scores = agreement(confusion(one, other, len(scale.names)))
        qwk = scores["qwk"] if np.isfinite(scores["qwk"]) else None
        return cls(exact=scores["accuracy"], adjacent=scores["adjacent_accuracy"], qwk=qwk)


class Audit(BaseModel):
    basis: str = ""
    # Of the random draws.
    drawn: Checked = Checked()
    months: dict[date, Checked] = {}  # by the text's
    failing: Checked | None = None  # those on which the ranges do not hold
    # Of the texts that two teachers graded.
    shared: int = 0
    teachers: Agreement | None = None
    model: Agreement | None = None  # with each of the two


def audit_of(pinning: Pinning, reviews: pl.DataFrame, results: str, *, save: bool) -> Audit:
    """Under the model and the calibration of today. `results` changes whenever those or the texts do."""
    corpus, scale = pinning.snapshot.corpus, pinning.grader.scale
    if reviews.is_empty():
        return Audit()
    kept = Counts(corpus.store, f"audit-{pinning.branch.name}", Audit)
    basis = hash_settings([reviews.height, str(reviews["reviewed_at"][-1]), results])
    if (saved := kept.read()) and saved.basis == basis:
        return saved
    twice = opinions(reviews).filter(pl.len().over(TEXT) > 1).group_by(TEXT).tail(2)
    both = [draws(reviews).with_columns(is_draw=True), twice.with_columns(is_draw=False)]
    rows = texts_reviewed(corpus, pl.concat(both, how="diagonal"))
    grades = pinning.grades(rows.unique("id"))
    rows = rows.filter(pl.col("id").is_in(list(grades)))
    audit = Audit(basis=basis)
    _check_ranges(audit, scale, rows.filter("is_draw"), grades)
    pairs = rows.filter(~pl.col("is_draw")).group_by("id").agg("reviewed_label").rows()
    if pairs:
        audit.shared, audit.teachers = len(pairs), Agreement.of(scale, [labels for _, labels in pairs])
        audit.model = Agreement.of(scale, [(label, grades[key].grade) for key, labels in pairs for label in labels])
    if save:
        kept.write(audit)
    return audit


def _check_ranges(audit: Audit, scale: Scale, drawn: pl.DataFrame, grades: dict[str, Graded]) -> None:
    """A change may show only in the newest texts, or in the latest reviews."""

    def outcome(key: str, label: str) -> str:
        low, true, high = map(scale.names.index, (grades[key].low, label, grades[key].high))
        return RIGHT if label == grades[key].grade else NEAR if low <= true <= high else MISSED

    outcomes = [outcome(*row) for row in drawn.select("id", "reviewed_label").rows()]
    by_day = sorted(zip(drawn["day"], outcomes, strict=True), key=lambda pair: pair[0])
    months = defaultdict[date, Counter[str]](Counter)
    for day, own in by_day:
        months[day.replace(day=1)][own] += 1
    looks = outcomes, outcomes[-_LATEST:], [own for _, own in by_day[-_LATEST:]]
    audit.drawn, *latest = (Checked(outcomes=Counter(some)) for some in looks)
    audit.months = {month: Checked(outcomes=counts) for month, counts in months.items()}
    audit.failing = next((some for some in (audit.drawn, *latest) if some.is_too_low), None)
