"""Grades as points on a line. With hundreds of texts this beats a classifier, which must learn their order too."""

from dataclasses import dataclass

import numpy as np

from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.splits import cross

# In units of the features' total variance.
_PENALTIES = np.logspace(-2, 1.5, 15)


@dataclass(frozen=True)
class Line:
    weight: Numbers
    bias: float
    misses: Numbers  # each row's, in cross-validation

    @property
    def error(self) -> float:
        return float(np.square(self.misses).mean())


def fit_line(features: Numbers, targets: Numbers, folds: Places) -> Line:
    """Ridge regression, with the penalty that does best across `folds`."""
    penalties = _PENALTIES * (features.var(axis=0, dtype=np.float64).sum() or 1)
    misses = np.empty((len(targets), len(penalties)))
    for seen, unseen in cross(folds):
        weights, biases = _solve(features[seen], targets[seen], penalties)
        misses[unseen] = features[unseen] @ weights + biases - targets[unseen, None]
    best = np.square(misses).sum(axis=0).argmin()
    weights, biases = _solve(features, targets, penalties[[best]])
    return Line(weights[:, 0], float(biases[0]), misses[:, best])


def _solve(features: Numbers, targets: Numbers, penalties: Numbers) -> tuple[Numbers, Numbers]:
    """One decomposition, of the smaller Gram matrix, serves every penalty."""
    centre = features.mean(axis=0)
    x, y = features - centre, targets - targets.mean()
    is_wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh((x @ x.T if is_wide else x.T @ x).astype(np.float64))
    solved = vectors @ ((vectors.T @ (y if is_wide else y @ x))[:, None] / (values[:, None] + penalties))
    weights = x.T @ solved if is_wide else solved
    return weights, targets.mean() - centre @ weights
