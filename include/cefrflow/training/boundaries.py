"""Moves the boundaries between levels. Regression shrinks toward the middle, and gives the outer levels too rarely."""

import numpy as np

from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.splits import cross

# How far to go toward boundaries that give each level exactly its true share. Choosing it anew for each corpus did
# worse in cross-validation than leaving it fixed.
_PULL = 2 / 3
_NEVER = 10.0


def level_offsets(logits: Numbers, truth: Places, known: Places) -> Numbers:
    """What to add to held-out `logits`, in which a level's step is about 1. Levels not in `known` are not given."""
    levels = np.arange(logits.shape[1])
    shares_below = np.bincount(truth, minlength=len(levels)).cumsum()[:-1] / max(1, len(truth))
    leads = np.diff(logits, axis=1).T
    steps = [-np.quantile(lead, share) if 0 < share < 1 else 0 for lead, share in zip(leads, shares_below, strict=True)]
    return np.asarray(_PULL * np.cumsum([0, *steps]) - _NEVER * ~np.isin(levels, known))


def with_offsets(logits: Numbers, truth: Places, known: Places, folds: Places) -> tuple[Numbers, Numbers]:
    """The offsets, and each row's logits under offsets that were chosen without it."""
    moved = logits.copy()
    for seen, unseen in cross(folds):
        moved[unseen] += level_offsets(logits[seen], truth[seen], known)
    return level_offsets(logits, truth, known), moved
