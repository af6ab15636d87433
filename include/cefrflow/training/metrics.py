"""How well grades agree with labels, with bootstrap intervals. Every score is a function of the rows' weights."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.scales import Grades, Numbers, Places, Scale

Scores = dict[str, float]
Interval = dict[str, float | None]  # value, low and high; None where the texts leave it undefined
BINS = 10
_RESAMPLES = 500


@dataclass(frozen=True)
class Trial:
    """Grades beside their labels."""

    scale: Scale
    grades: Grades
    truth: Places

    @property
    def confidence(self) -> Numbers:
        return np.take_along_axis(self.grades.probabilities, self.grades.top[:, None], axis=1)[:, 0]

    @property
    def bins(self) -> Places:
        return np.asarray(np.minimum(self.confidence * BINS, BINS - 1), np.int64)

    def overall(self) -> Callable[[Numbers], Scores]:
        grades, misses = self.grades, np.abs(self.grades.top - self.truth)
        ranking = ranked(self.scale, self.truth, grades.top, grades.probabilities @ np.arange(len(self.scale.names)))
        uncertainty = self.uncertainty()

        def scores(weights: Numbers) -> Scores:
            review = {
                "review_share": _mean(grades.doubtful, weights),
                "review_error_ratio": _mean(misses, weights * grades.doubtful)
                / _mean(misses, weights * ~grades.doubtful),
            }
            return ranking(weights) | uncertainty(weights) | review

        return scores

    def of_grade(self, place: int) -> Callable[[Numbers], Scores]:
        """Over the texts whose label is that grade; precision is over those that were given it."""
        is_true, is_given = self.truth == place, self.grades.top == place
        misses, uncertainty = np.abs(self.grades.top - self.truth), self.uncertainty()

        def scores(weights: Numbers) -> Scores:
            own = weights * is_true
            return {
                "precision": _mean(is_true, weights * is_given),
                "recall": _mean(is_given, own),
                "f1": 2 * (own @ is_given) / (own.sum() + weights @ is_given),
                "adjacent_accuracy": _mean(misses <= 1, own),
                "mae": self.scale.step * _mean(misses, own),
            } | uncertainty(own)

        return scores

    def uncertainty(self) -> Callable[[Numbers], Scores]:
        grades, bins = self.grades, self.bins
        excess = self.confidence - (grades.top == self.truth)
        covered, widths = (grades.low <= self.truth) & (self.truth <= grades.high), grades.high - grades.low + 1
        return lambda weights: {
            "calibration_error": np.abs(np.bincount(bins, weights * excess)).sum() / weights.sum(),
            "coverage": _mean(covered, weights),
            "width": _mean(widths, weights),
        }


def ranked(scale: Scale, truth: Places, given: Places, order: Numbers) -> Callable[[Numbers], Scores]:
    """Agreement, and the rank correlation between the labels and `order`."""
    ranks = np.stack([rankdata(truth), rankdata(order)])

    def scores(weights: Numbers) -> Scores:
        spread = np.cov(ranks, aweights=weights, ddof=0)
        spearman = spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1])
        return agreement(confusion(truth, given, len(scale.names), weights), scale.step) | {"spearman": spearman}

    return scores


def resampled(scores: Callable[[Numbers], Scores], groups: Places) -> tuple[Scores, Numbers]:
    """The scores, and draws x scores. Whole groups are drawn, since one learner's texts are not independent."""
    random = np.random.default_rng(0)
    _, members = np.unique(groups, return_inverse=True)
    count = members.max() + 1
    draws = (np.bincount(random.integers(count, size=count), minlength=count)[members] for _ in range(_RESAMPLES))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a draw may lack a grade
        drawn = np.array([list(scores(weights.astype(float)).values()) for weights in draws])
        return scores(np.ones(len(groups))), np.where(np.isfinite(drawn), drawn, np.nan)


def with_intervals(scores: Callable[[Numbers], Scores], groups: Places) -> dict[str, Interval]:
    return intervals(*resampled(scores, groups))


def intervals(values: Scores, drawn: Numbers) -> dict[str, Interval]:
    """95% intervals. The draws are centred on the score: in them a calibration error, for one, is always larger."""
    centres = np.array(list(values.values()))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, middle, high = np.nanquantile(drawn, [0.025, 0.5, 0.975], axis=0)
    # A share stays from 0 to 1.
    every = np.vstack([drawn, centres])
    least, most = np.where((every < 0).any(axis=0), -np.inf, 0), np.where((every > 1).any(axis=0), np.inf, 1)
    ends = np.clip(centres + np.stack([low - middle, high - middle]), least, most).T
    return {
        name: {"value": _number(value), "low": _number(low), "high": _number(high)}
        for (name, value), (low, high) in zip(values.items(), ends, strict=True)
    }


def _mean(values: Numbers, weights: Numbers) -> np.float64:
    mean: np.float64 = np.float64(weights @ values / weights.sum())
    return mean


def _number(value: float) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None
