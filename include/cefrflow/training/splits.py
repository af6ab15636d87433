"""Divides examples so that copies of a text, and one learner's texts, stay on one side."""

import re
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from cefrflow.errors import InputError
from cefrflow.grading.scales import Numbers, Places

FOLDS = 5


def gist(text: str) -> str:
    """What copies have in common, whatever their case, spacing and punctuation."""
    return re.sub(r"\W+", "", text.casefold()) or text


def groups_of(*ties: Sequence[Hashable | None], pairs: Sequence[tuple[int, int]] = ()) -> Places:
    """Rows with an equal value in any of `ties` are one group, and so are the `pairs`. None ties nothing."""
    count = len(ties[0])
    rows, firsts = [row for row, _ in pairs], [first for _, first in pairs]
    for values in ties:
        first: dict[Hashable, int] = {}
        for row, value in enumerate(values):
            rows.append(row)
            firsts.append(row if value is None else first.setdefault(value, row))
    links = coo_array((np.ones(len(rows)), (rows, firsts)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def folds_of(groups: Places, grades: Numbers, seed: int, count: int = FOLDS) -> Places:
    """Folds that are even in size and in grades, as far as whole groups allow."""
    sizes = np.unique(groups, return_counts=True)[1]
    if len(sizes) < FOLDS:
        raise InputError(
            f"The texts come from {len(sizes)} learners, counting those who share a text as one. At least {FOLDS} "
            "are needed, so that a model can be tried on learners whom it has not seen. To do without that, "
            "give the text column as --learner-column."
        )
    splitter = StratifiedGroupKFold(min(count, len(sizes)), shuffle=True, random_state=seed)
    # It refuses grades that are all rarer than the folds.
    strata = grades if np.bincount(grades).max() >= splitter.n_splits else np.zeros_like(grades)
    folds = np.empty(len(groups), np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a rare grade
        for fold, (_, rows) in enumerate(splitter.split(groups, strata, groups)):
            folds[rows] = fold
    return folds


def cross(folds: Places) -> Iterator[tuple[Places, Places]]:
    """For each fold, the rows outside it and the rows in it."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
