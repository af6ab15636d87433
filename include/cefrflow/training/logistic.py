"""Class-weighted logistic regression, as a weight and a bias for each of the six levels."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import Numbers, Places

_RULED_OUT = -50.0


def fit_logistic(
    features: Numbers, truth: Places, strength: float = 1.0, as_they_are: Numbers | bool = False
) -> tuple[Numbers, Numbers]:
    """It is fitted on standardised columns, but for `as_they_are`, and applies to raw ones."""
    centre, spread = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
    spread = np.where(as_they_are | (spread < 1e-6), 1, spread)
    weight, bias = np.zeros((len(LEVELS), features.shape[1])), np.full(len(LEVELS), _RULED_OUT)
    levels = np.unique(truth)
    bias[levels] = 0
    if len(levels) > 1:
        scaled = (features - centre.astype(np.float32)) / spread.astype(np.float32)
        model = LogisticRegression(alpha=1 / strength, class_weight="balanced", max_iter=1000).fit(scaled, truth)
        fitted = levels[-len(model.coef_) :]  # of two levels, only the second has weights
        weight[fitted] = model.coef_ / spread
        bias[fitted] = model.intercept_ - weight[fitted] @ centre
    return weight, bias
