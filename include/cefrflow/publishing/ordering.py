"""Puts more rows than memory holds in a dataset's order, and cuts them into files."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cefrflow.store.spool import Spool, in_order

_SHUFFLE_SEED = 42


def shuffled_order(count: int) -> NDArray[np.int64]:
    """The order of `datasets.Dataset.shuffle(seed=42)`. pandas and polars each shuffle differently."""
    return np.random.default_rng(_SHUFFLE_SEED).permutation(count)


def shuffled(rows: Spool) -> Iterator[pl.DataFrame]:
    """As if sorted by `id`, and then shuffled."""
    places, placed = np.empty(rows.height, np.int64), Spool()
    places[shuffled_order(rows.height)] = np.arange(rows.height)
    for some in in_order(rows, "id"):
        placed.add(some.with_columns(pl.Series(" place", places[placed.height :][: some.height])))
    return (some.drop(" place") for some in in_order(placed, " place"))


def even_ends(total: int, count: int) -> list[int]:
    return [-(-total * number // count) for number in range(1, count + 1)]


def cut_at(
    frames: Iterable[pl.DataFrame], ends: list[int], weight: str | None = None
) -> Iterator[tuple[int, pl.DataFrame]]:
    """The rows of each file that gets any, with its index. `ends` count rows, or sum the column `weight`."""

    def pieces() -> Iterator[tuple[int, pl.DataFrame]]:
        passed = 0
        for rows in frames:
            weights = rows[weight].to_numpy() if weight else np.ones(rows.height, np.int64)
            files = np.searchsorted(ends[:-1], passed + weights.cumsum() - weights, "right")
            passed += weights.sum()
            for file, first, length in zip(*np.unique(files, return_index=True, return_counts=True), strict=True):
                yield int(file), rows.slice(int(first), int(length))

    for file, together in groupby(pieces(), itemgetter(0)):
        yield file, pl.concat(rows for _, rows in together)
