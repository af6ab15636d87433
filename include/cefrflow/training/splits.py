"""Divides examples so that copies of a text, and one learner's texts, stay on one side."""

import heapq
import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cefrflow.annotators.scales import Numbers, Places
from cefrflow.errors import InputError

FOLDS = 5


def gist(text: str) -> str:
    """What copies have in common, whatever their case, spacing and punctuation."""
    return re.sub(r"\W+", "", text.casefold()) or text


def groups_of(*ties: Sequence[Hashable | None]) -> Places:
    """Rows with an equal value in any of `ties` are one group. None ties nothing."""
    count = len(ties[0])
    rows, firsts = [], []
    for values in ties:
        first: dict[Hashable, int] = {}
        for row, value in enumerate(values):
            rows.append(row)
            firsts.append(row if value is None else first.setdefault(value, row))
    links = coo_array((np.ones(len(rows)), (rows, firsts)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def folds_of(groups: Places, grades: Numbers, seed: int, count: int = FOLDS) -> Places:
    """Groups are dealt out by size and then by grade, so the folds are even in both."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < FOLDS:
        raise InputError(
            f"The texts come from {len(sizes)} learners, counting those who share a text as one. At least {FOLDS} "
            "are needed, so that a model can be tried on learners whom it has not seen. To do without that, "
            "give the text column as --learner-column."
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), np.bincount(members, grades) / sizes, -sizes))
    filled = [(0, fold) for fold in range(count)]
    fold_of = np.empty(len(sizes), np.int64)
    for group in order:
        size, fold_of[group] = filled[0]
        heapq.heapreplace(filled, (size + sizes[group], fold_of[group]))
    return fold_of[members]


def cross(folds: Places) -> Iterator[tuple[Places, Places]]:
    """For each fold, the rows outside it and the rows in it."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
