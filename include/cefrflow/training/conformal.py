"""Fits uncertainty to held-out labels: a temperature, then split-conformal ranges."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from cefrflow.grading.calibration import Calibration
from cefrflow.grading.scales import COVERAGE, Numbers, Places, Scale, expected_miss, nonconformity

# With 50 labels, about one calibration in four covers under 85% or over 95%. With fewer the promise means little.
FEWEST_LABELS = 50
ADVISED_LABELS = 100
_REVIEW_SHARE = 0.2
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


def fit_calibration(kind: str, scale: Scale, raw: Numbers, truth: Places) -> Calibration:
    temperature = fit_temperature(scale, raw, truth)
    probabilities, top = scale.probabilities(raw, temperature), scale.top(raw)
    needed = np.sort(nonconformity(probabilities, top)[np.arange(len(truth)), truth])
    rank = math.ceil(COVERAGE * (len(truth) + 1))
    return Calibration(
        kind=kind,
        labels=len(truth),
        temperature=temperature,
        reach=float(needed[rank - 1]) if rank <= len(truth) else 1.0,
        review_above=float(np.quantile(expected_miss(probabilities, top), 1 - _REVIEW_SHARE)),
    )
