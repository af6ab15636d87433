"""Grades as points on a line. With hundreds of texts this beats a classifier, which must learn their order too."""

from dataclasses import dataclass

import numpy as np

from cefrflow.annotators.scales import Numbers, Places
from cefrflow.training.splits import cross

# In units of the features' total variance.
_PENALTIES = np.logspace(-2, 1.5, 15)


@dataclass(frozen=True)
class Line:
    weight: Numbers
    bias: float
    error: float  # mean squared, in cross-validation

    def __call__(self, features: Numbers) -> Numbers:
        return np.asarray(features @ self.weight + self.bias)


def fit_line(features: Numbers, targets: Numbers, folds: Places) -> Line:
    """Ridge regression, with the penalty that does best across `folds`."""
    penalties = _PENALTIES * (features.var(axis=0, dtype=np.float64).sum() or 1)
    errors = np.zeros(len(penalties))
    for seen, unseen in cross(folds):
        weights, biases = _solve(features[seen], targets[seen], penalties)
        errors += ((features[unseen] @ weights + biases - targets[unseen, None]) ** 2).sum(axis=0)
    weights, biases = _solve(features, targets, penalties[[errors.argmin()]])
    return Line(weights[:, 0], float(biases[0]), float(errors.min() / len(targets)))


def _solve(features: Numbers, targets: Numbers, penalties: Numbers) -> tuple[Numbers, Numbers]:
    """One decomposition, of the smaller Gram matrix, serves every penalty."""
    centre = features.mean(axis=0)
    x, y = features - centre, targets - targets.mean()
    is_wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh((x @ x.T if is_wide else x.T @ x).astype(np.float64))
    solved = vectors @ ((vectors.T @ (y if is_wide else y @ x))[:, None] / (values[:, None] + penalties))
    weights = x.T @ solved if is_wide else solved
    return weights, targets.mean() - centre @ weights
