"""Lays texts out as one flat row of tokens, with no padding and each shared prefix once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

TokenIds = list[int]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Pack:
    """Text `t` is the slots `paths[starts[t] : starts[t] + lengths[t]]` of the row."""

    tokens: Indices
    positions: Indices
    paths: Indices
    starts: Indices
    lengths: Indices
    shared: Indices  # how many of each text's first slots belong to an earlier text

    @property
    def last_slots(self) -> Indices:
        return self.paths[self.starts + self.lengths - 1]


def common_prefix(first: TokenIds, second: TokenIds) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def pack(texts: Sequence[TokenIds], *, share_prefixes: bool) -> Pack:
    """Each text shares with the one before it. Sorted by token ids, that finds every common prefix."""
    lengths = np.fromiter(map(len, texts), np.int64)
    starts = np.cumsum(lengths) - lengths
    shared = np.array([0, *(common_prefix(*pair) for pair in pairwise(texts))]) if share_prefixes else 0 * lengths
    positions = np.arange(lengths.sum()) - starts.repeat(lengths)
    own = positions >= shared.repeat(lengths)
    paths = np.cumsum(own) - 1
    for text in np.flatnonzero(shared):
        paths[starts[text] :][: shared[text]] = paths[starts[text - 1] :][: shared[text]]
    tokens = np.fromiter(chain.from_iterable(texts), np.int64)
    return Pack(tokens[own], positions[own], paths, starts, lengths, shared)


def in_batches(
    texts: Sequence[TokenIds],
    rows: Iterable[int],
    budget: int,
    *,
    share_prefixes: bool = False,
    same_length: bool = False,
) -> Iterator[list[int]]:
    """`rows` of `texts`, in their order, filled to a budget of tokens. A text longer than that goes alone."""
    batch: list[int] = []
    used = 0
    for row in rows:
        text, before = texts[row], texts[batch[-1]] if batch else []
        used += len(text) - (common_prefix(before, text) if share_prefixes else 0)
        if batch and (used > budget or (same_length and len(text) != len(before))):
            yield batch
            batch, used = [], len(text)
        batch.append(row)
    if batch:
        yield batch
