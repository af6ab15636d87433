"""Gets held-out outputs from a method that tunes a network, and the model to keep."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.splits import FOLDS, cross, folds_of
from cefrflow.training.task import Task

_Head = TypeVar("_Head")
# From this many texts, a costly method is trained once, and a share of them is held out.
_ENOUGH_FOR_ONE_SPLIT = 600
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD = 0.1, 200, 2000


def run_trials[Head](
    task: Task,
    folds: Places,
    fit: Callable[[Places, str], Head],
    outputs: Callable[[Head, Places], torch.Tensor],
    *,
    is_cheap: bool,
) -> tuple[Places, Numbers, Head]:
    """The held-out rows that are a fair sample, their outputs, and the head of the last `fit`."""
    examples = task.examples
    trials = list(cross(folds)) if is_cheap or len(folds) < _ENOUGH_FOR_ONE_SPLIT else [_one_split(task)]
    found = []
    for number, (seen, unseen) in enumerate(trials, 1):
        head = fit(seen, f"Tuning, fold {number} of {len(trials)}" if len(trials) > 1 else "Tuning")
        found.append(outputs(head, unseen).detach().numpy())
    if len(trials) > 1:
        head = fit(np.arange(len(folds)), "Tuning on all the texts")
    rows = np.concatenate([unseen for _, unseen in trials])
    fair = examples.is_random[rows]
    return rows[fair], np.concatenate(found)[fair].astype(np.float64), head


def sample_of(task: Task, most: int) -> Places:
    """Rows, in order. A frozen model takes them all, since it gets no other chance."""
    drawn = np.random.default_rng(task.options.seed).permutation(len(task.examples.truth))
    return np.sort(drawn if task.options.frozen else drawn[:most])


def _one_split(task: Task) -> tuple[Places, Places]:
    examples, fair = task.examples, int(task.examples.is_random.sum())
    parts = round(fair / np.clip(_HELD_SHARE * fair, _FEWEST_HELD, _MOST_HELD))
    folds = folds_of(examples.groups, examples.truth, task.options.seed, max(FOLDS, parts))
    sizes = np.bincount(folds)
    held = folds == np.argmin(np.abs(sizes - sizes.mean()))  # one large group can make a fold far too large
    return np.flatnonzero(~held), np.flatnonzero(held)
