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
    return fit_lines(features, targets[:, None], folds)[0]


def fit_lines(features: Numbers, targets: Numbers, folds: Places) -> list[Line]:
    """Ridge regression for each column of `targets`, with the penalty that does best across `folds`."""
    penalties = _PENALTIES * (features.var(axis=0, dtype=np.float64).sum() or 1)
    misses = np.empty((targets.shape[1], len(targets), len(penalties)))
    for seen, unseen in cross(folds):
        weights, biases = _solve(features[seen], targets[seen], penalties)
        misses[:, unseen] = features[unseen] @ weights + biases[:, None] - targets.T[:, unseen, None]
    solved = zip(
        *_solve(features, targets, penalties), misses, np.square(misses).sum(axis=1).argmin(axis=1), strict=True
    )
    return [Line(weights[:, best], float(biases[best]), own[:, best]) for weights, biases, own, best in solved]


def evening(features: Numbers, share: float = 1) -> Numbers:
    """What to multiply by, so that each column varies alike and all have `share` between them.

    The floor keeps one that barely varies from magnifying rounding.
    """
    spread = features.std(axis=0, dtype=np.float64)
    scale = np.divide(1, spread.clip(0.1 * np.median(spread)), np.zeros_like(spread), where=spread > 1e-6)
    return np.asarray(scale * np.sqrt(share / (np.square(spread * scale).sum() or 1)))


def _solve(features: Numbers, targets: Numbers, penalties: Numbers) -> tuple[Numbers, Numbers]:
    """Targets x features x penalties. One decomposition, of the smaller Gram matrix, serves them all."""
    centre, means = features.mean(axis=0), targets.mean(axis=0)
    x, y = features - centre, targets - means
    is_wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh((x @ x.T if is_wide else x.T @ x).astype(np.float64))
    solved = vectors @ (((y if is_wide else x.T @ y).T @ vectors)[..., None] / (values[:, None] + penalties))
    weights = x.T @ solved if is_wide else solved
    return weights, means[:, None] - centre @ weights
