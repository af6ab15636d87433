"""How well two sets of grades agree."""

import numpy as np

from cefrflow.grading.scales import Numbers, Places


def confusion(truth: Places, given: Places, size: int, weights: Numbers | None = None) -> Numbers:
    """True grades down, given grades across."""
    return np.bincount(truth * size + given, weights, size * size).reshape(size, size)


@np.errstate(invalid="ignore", divide="ignore")
def agreement(counts: Numbers, step: float = 1) -> dict[str, float]:
    shares = counts / counts.sum()
    true, given = shares.sum(axis=1), shares.sum(axis=0)
    apart = np.abs(np.subtract.outer(*[np.arange(len(counts))] * 2))
    f1 = 2 * shares.diagonal() / (true + given)
    return {
        "accuracy": shares.trace(),
        "adjacent_accuracy": shares[apart <= 1].sum(),
        "macro_f1": np.nanmean(f1),
        "weighted_f1": np.nansum(f1 * true),
        "qwk": 1 - (shares * apart**2).sum() / (np.outer(true, given) * apart**2).sum(),
        "mae": step * (shares * apart).sum(),
    }
