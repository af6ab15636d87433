"""What a grader's raw outputs say on its scale: probabilities, the grade, a range around it, and the doubt."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cefrflow.grading.calibration import Calibration
from cefrflow.grading.levels import LEVELS, level_of_band, parse_band, parse_level

Numbers = NDArray[Any]
Places = NDArray[np.int64]  # on a scale, counting from 0
# The share of true grades that low to high is meant to hold.
COVERAGE = 0.9
# How many standard deviations that is, on each side.
Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)


@dataclass(frozen=True)
class Grades:
    probabilities: Numbers
    top: Places
    low: Places
    high: Places
    doubtful: NDArray[np.bool_]

    def put(self, rows: Places, grades: "Grades") -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(grades, name)


class Scale(ABC):
    noun: str
    names: tuple[str, ...]
    first: float  # the lowest grade, as a number
    step: float  # between two neighbouring grades

    @abstractmethod
    def place(self, label: str | None) -> int | None:
        """None for a label that is not on the scale."""

    @abstractmethod
    def probabilities(self, raw: Numbers, temperature: float = 1) -> Numbers: ...

    @abstractmethod
    def top(self, raw: Numbers) -> Places: ...

    @abstractmethod
    def margins(self, raw: Numbers, places: Places) -> Numbers:
        """How far inside those grades the raw outputs lie. Negative if outside."""

    @abstractmethod
    def _uncalibrated(self, raw: Numbers) -> Grades:
        """Takes the model's word for its own uncertainty."""

    def level(self, place: int) -> str | None:
        """The CEFR level of that grade."""
        return self.names[place]

    def value(self, place: int) -> str | float:
        """That grade, as results have it."""
        return self.names[place]

    def grades(self, raw: Numbers, fitted: Calibration | None) -> Grades:
        if fitted is None:
            return self._uncalibrated(raw)
        probabilities, top = self.probabilities(raw, fitted.temperature), self.top(raw)
        inside = nonconformity(probabilities, top) <= fitted.reach
        low = inside.argmax(axis=1)
        doubtful = expected_miss(probabilities, top) > fitted.review_above
        return Grades(probabilities, top, low, low + inside.sum(axis=1) - 1, doubtful)


def nonconformity(probabilities: Numbers, top: Places) -> Numbers:
    """For each grade, how much probability a range has gathered when it gets there, with half of the grade's own.

    A range grows from `top` toward the likeliest grade that it lacks. So this rises on each side of `top`.
    """
    places = np.arange(probabilities.shape[1])
    from_below = np.maximum.accumulate(probabilities, axis=1)
    from_above = np.maximum.accumulate(probabilities[:, ::-1], axis=1)[:, ::-1]
    pull = np.select([places < top[:, None], places > top[:, None]], [from_below, from_above], 2.0)
    gathered = [(probabilities * (1 + np.sign(pull - own[:, None])) / 2).sum(axis=1) for own in pull.T]
    return np.where(places == top[:, None], 0, np.stack(gathered, axis=1))


def conformal_reach(scale: Scale, raw: Numbers, temperature: float, truth: Places) -> float:
    """The least that makes the ranges hold COVERAGE of such labels."""
    gathered = nonconformity(scale.probabilities(raw, temperature), scale.top(raw))
    needed, rank = np.sort(gathered[np.arange(len(truth)), truth]), math.ceil(COVERAGE * (len(truth) + 1))
    return float(needed[rank - 1]) if rank <= len(truth) else 1.0


def expected_place(probabilities: Numbers) -> Numbers:
    return np.asarray(probabilities @ np.arange(probabilities.shape[1]))


def expected_miss(probabilities: Numbers, top: Places) -> Numbers:
    return np.asarray((probabilities * np.abs(np.arange(probabilities.shape[1]) - top[:, None])).sum(axis=1))


def softmax(logits: Numbers) -> Numbers:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class _Levels(Scale):
    """Raw outputs are a logit for each level."""

    noun, names, first, step = "level", LEVELS, 1.0, 1.0

    def place(self, label: str | None) -> int | None:
        level = parse_level(label)
        return LEVELS.index(level) if level else None

    def probabilities(self, raw: Numbers, temperature: float = 1) -> Numbers:
        return softmax(raw.astype(np.float64) / temperature)

    def top(self, raw: Numbers) -> Places:
        return np.asarray(raw.argmax(axis=1))

    def margins(self, raw: Numbers, places: Places) -> Numbers:
        is_own = np.arange(raw.shape[1]) == places[:, None]
        return np.asarray(raw[is_own] - np.where(is_own, -np.inf, raw).max(axis=1))

    def _uncalibrated(self, raw: Numbers) -> Grades:
        """The narrowest run that holds the top level and enough probability; of equally narrow runs, the likeliest."""
        probabilities, top = self.probabilities(raw), self.top(raw)
        lows, highs = np.triu_indices(len(LEVELS))
        below = np.pad(probabilities.cumsum(axis=1), ((0, 0), (1, 0)))
        mass = below[:, highs + 1] - below[:, lows]
        enough = (mass >= COVERAGE) & (top[:, None] >= lows) & (top[:, None] <= highs)
        best = np.where(enough, highs - lows - mass, np.inf).argmin(axis=1)
        return Grades(probabilities, top, lows[best], highs[best], probabilities.max(axis=1) < 0.5)


class _Bands(Scale):
    """Raw outputs are the mean and the standard deviation of a normal distribution."""

    noun, names, first, step = "band", tuple(f"{place / 2:.1f}" for place in range(19)), 0.0, 0.5

    def place(self, label: str | None) -> int | None:
        band = parse_band(label)
        return None if band is None else int(2 * band)

    def level(self, place: int) -> str | None:
        return level_of_band(place * self.step)

    def value(self, place: int) -> float:
        return place * self.step

    def probabilities(self, raw: Numbers, temperature: float = 1) -> Numbers:
        mu, sigma = raw.astype(np.float64).T[:, :, None]
        bands = self.step * np.arange(len(self.names))
        return softmax(-0.5 * ((bands - mu.clip(0, bands[-1])) / (sigma * temperature)) ** 2)

    def top(self, raw: Numbers) -> Places:
        return self._nearest(raw[:, 0])

    def margins(self, raw: Numbers, places: Places) -> Numbers:
        return np.asarray(self.step / 2 - np.abs(raw[:, 0].clip(0, 9) - self.step * places))

    def _uncalibrated(self, raw: Numbers) -> Grades:
        (mu, sigma), top = raw.T, self.top(raw)
        reach = Z * sigma
        doubtful = (sigma > 1) | (top * self.step <= 4.5) | (top * self.step >= 8.5)
        return Grades(self.probabilities(raw), top, self._nearest(mu - reach), self._nearest(mu + reach), doubtful)

    def _nearest(self, mu: Numbers) -> Places:
        """Ties go up, as IELTS rounds. `np.round` would send 6.25 down."""
        return np.asarray(np.floor(np.clip(mu.astype(np.float64), 0, 9) / self.step + 0.5), np.int64)


LEVEL_SCALE: Scale = _Levels()
BAND_SCALE: Scale = _Bands()
