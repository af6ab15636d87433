"""A learner's grade in a month, from several texts, and whether it has changed."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from cefrflow.grading.scales import Numbers, Z

# A model that misjudges a learner's style does so in all of their texts. This share of the variance is assumed.
_SHARED = 0.2
_CHANGE_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """In places on a scale."""

    mean: float
    noise: float  # the variance that more texts would shrink
    lasting: float  # and that which they would not

    @classmethod
    def of(cls, scores: Numbers, variances: Numbers) -> Self:
        """Texts that differ more than the model's ranges explain widen it."""
        stated, seen = variances.mean(), scores.var(ddof=1) if len(scores) > 1 else 0
        return cls(float(scores.mean()), max((1 - _SHARED) * stated, seen) / len(scores), _SHARED * stated)

    @property
    def margin(self) -> float:
        return float(Z * np.sqrt(self.noise + self.lasting))

    def trend_since(self, earlier: Self) -> str:
        """What lasts is in both, and cancels."""
        if abs(self.mean - earlier.mean) <= _CHANGE_Z * np.sqrt(self.noise + earlier.noise):
            return "within noise"
        return "up" if self.mean > earlier.mean else "down"
