"""An answer's level, from those of its sentences."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cefrflow.grading.calibration import Calibration
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE, Grades, Numbers, Places, conformal_reach

# In levels. However many sentences there are, their mean is not known to be the answer's level.
_UNFITTED_ERROR = 0.7
_LEAST_ERROR = 0.2
_PLACES = np.arange(len(LEVELS))


@dataclass(frozen=True)
class Profiles:
    """Of some answers. Long sentences count no more than others, since weak writers' run on."""

    mean: Numbers
    spread: Numbers
    tokens: Numbers
    sentences: Numbers

    @classmethod
    def of(cls, levels: Numbers, tokens: Numbers, answers: Places) -> Self:
        """`answers` numbers each sentence's answer, from 0."""
        is_read = tokens > 0
        count = np.bincount(answers, is_read)
        mean = np.bincount(answers, is_read * levels) / count
        spread = np.sqrt(np.bincount(answers, is_read * (levels - mean[answers]) ** 2) / count)
        return cls(mean, spread, np.bincount(answers, tokens), count)

    @property
    def design(self) -> Numbers:
        return np.stack(
            [self.mean, self.spread, *np.log([self.tokens, self.sentences]), np.ones(len(self.mean))], axis=1
        )


@dataclass(frozen=True)
class Combination:
    """Unless it was fitted, it takes the mean. That is too low for a good answer, which has easy sentences too."""

    weights: tuple[float, ...] = (1, 0, 0, 0, 0)
    error: float = _UNFITTED_ERROR
    fitted: Calibration | None = None

    @classmethod
    def fit(cls, profiles: Profiles, truth: Places) -> Self:
        """Least squares. The ranges come from how it misses each answer when that one is left out."""
        design, inverse = profiles.design, np.linalg.pinv(profiles.design, 1e-6)
        weights, leverage = inverse @ truth, np.einsum("ij,ji->i", design, inverse)
        misses = (design @ weights - truth) / (1 - leverage).clip(0.01)
        error = max(_LEAST_ERROR, float(np.sqrt(np.mean(misses**2))))
        reach = conformal_reach(LEVEL_SCALE, _logits(truth + misses, np.full(len(truth), error)), 1, truth)
        fitted = Calibration(kind="answers", labels=len(truth), temperature=1, reach=round(reach, 4), review_above=0)
        return cls(tuple(weights.round(4).tolist()), round(error, 4), fitted)

    def logits(self, profiles: Profiles) -> Numbers:
        scatter = profiles.spread / np.sqrt(profiles.sentences) * (not self.fitted)
        return _logits(profiles.design @ self.weights, np.hypot(self.error, scatter))

    def grades(self, profiles: Profiles) -> Grades:
        return LEVEL_SCALE.grades(self.logits(profiles), self.fitted)


def _logits(scores: Numbers, errors: Numbers) -> Numbers:
    return np.asarray(-0.5 * ((_PLACES - scores[:, None]) / errors[:, None]) ** 2)
