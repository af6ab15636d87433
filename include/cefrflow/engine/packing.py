"""Lays texts out as one flat row of tokens, with no padding and each shared prefix once."""

from collections.abc import Sequence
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


def batch_end(texts: Sequence[TokenIds], start: int, budget: int, *, share_prefixes: bool, same_length: bool) -> int:
    """Where the batch that begins at `start` ends. A text longer than the budget goes alone."""
    used = len(texts[start])
    for end in range(start + 1, len(texts)):
        used += len(texts[end]) - (common_prefix(texts[end - 1], texts[end]) if share_prefixes else 0)
        if used > budget or (same_length and len(texts[end]) != len(texts[start])):
            return end
    return len(texts)
