"""Fits uncertainty to held-out labels: a temperature, then split-conformal ranges."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from cefrflow.grading.calibration import Calibration
from cefrflow.grading.scales import Numbers, Places, Scale, conformal_reach, expected_miss

_REVIEW_SHARE = 0.2
# If the doubted texts err less than this many times as much as the rest, reviewing them is as good as any others.
_LEAST_ERROR_RATIO = 1.2
_MOST_SCALING = math.log(1000)
# A label that the model rules out, such as a typing mistake, must not decide the temperature.
_FLOOR = 1e-4


def fit_temperature(scale: Scale, raw: Numbers, truth: Places) -> float:
    if not len(truth):
        return 1.0

    def surprise(log_temperature: float) -> float:
        probabilities = scale.probabilities(raw, math.exp(log_temperature))
        return float(-np.log(probabilities[np.arange(len(truth)), truth] + _FLOOR).mean())

    # The floor makes plateaus, so a coarse search finds the valley first.
    near = min(np.linspace(-_MOST_SCALING, _MOST_SCALING, 29), key=lambda at: surprise(at) + 1e-4 * abs(at))
    return math.exp(minimize_scalar(surprise, bounds=(near - 0.5, near + 0.5)).x)


def mostly(is_combined: Numbers) -> bool:
    """Single sentences and combined ones err differently, so a calibration is for whichever there are more of."""
    return bool(2 * is_combined.sum() > len(is_combined))


def fit_calibration(kind: str, scale: Scale, raw: Numbers, truth: Places, *, combined: bool = False) -> Calibration:
    temperature = fit_temperature(scale, raw, truth)
    top = scale.top(raw)
    doubt, misses = expected_miss(scale.probabilities(raw, temperature), top), np.abs(top - truth)
    review_above = float(np.quantile(doubt, 1 - _REVIEW_SHARE))
    doubted, rest = misses[doubt > review_above], misses[doubt <= review_above]
    return Calibration(
        kind=kind,
        labels=len(truth),
        temperature=temperature,
        reach=conformal_reach(scale, raw, temperature, truth),
        review_above=review_above,
        doubt_predicts=bool(len(doubted) and doubted.mean() >= _LEAST_ERROR_RATIO * rest.mean()),
        combined=combined,
    )
