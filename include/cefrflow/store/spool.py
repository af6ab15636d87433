"""More rows than memory holds. They wait in a temporary file that has no name, so not even a kill leaves it behind."""

import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import repeat
from tempfile import TemporaryFile
from typing import IO, Literal

import numpy as np
import polars as pl

from cefrflow.sources.batches import BATCH_BYTES, cut, evened

SHARE_BYTES = 64 << 20
_SIEVE_SLOTS = 1 << 26
_SAMPLED_FOR_A_SHARE = 200
_Extent = tuple[int, int]


class Spool:
    """Gives its rows in order and in batches: always one at least, so that the columns of no rows are known."""

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self.height = self.size = self._waiting_size = 0
        self._file = _FrameFile()
        self._written: list[_Extent] = []
        self._waiting: list[pl.DataFrame] = []
        for frame in frames:
            self.add(frame)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from map(self._file.read, self._written)
        if self._waiting_size or not self._written:
            yield pl.concat(self._waiting)

    @property
    def no_rows(self) -> pl.DataFrame:
        return self._waiting[0]

    def add(self, frame: pl.DataFrame) -> None:
        self._waiting = self._waiting or [frame.clear()]
        for piece, size in cut(frame, BATCH_BYTES) if frame.height else ():
            self.height, self.size = self.height + piece.height, self.size + size
            if self._waiting_size + size >= BATCH_BYTES // 2:
                self._written.append(self._file.write(pl.concat([*self._waiting, piece])))
                self._waiting, self._waiting_size = self._waiting[:1], 0
            else:  # a copy, since a few rows of a large frame keep all its strings alive
                self._waiting.append(pl.read_ipc_stream(_packed(piece)))
                self._waiting_size += size

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Takes back what was added, if the block fails."""
        before = vars(self) | {"_written": self._written.copy(), "_waiting": self._waiting.copy()}
        try:
            yield
        except BaseException:
            vars(self).update(before)
            raise

    def map(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Spool":
        return Spool(map(change, self))

    def filter(self, *conditions: pl.Expr | str) -> "Spool":
        return self.map(lambda rows: rows.filter(*conditions))

    def collect(self) -> pl.DataFrame:
        return pl.concat(self)

    def join(self, other: "Spool", on: list[str], how: Literal["inner", "left", "semi", "anti"] = "inner") -> "Spool":
        """In no set order. Rows are dealt by the last of `on`, where a null matches nothing."""
        if not other.height and how == "anti":
            return self
        if not (self.height and (other.height or how == "left")):
            return Spool([self.no_rows.join(other.no_rows, on, how)])
        pairs = aligned(on[-1], self, other) if other._written else zip(self, repeat(other.collect()))
        return Spool(left.join(right.drop_nulls(on[-1]), on, how, nulls_equal=True) for left, right in pairs)

    def may_hold(self, column: str) -> pl.Expr:
        """True of every value that it has in `column`, and of few others. It takes 64 MB at most."""
        slot, seen = pl.col(column).hash() % _SIEVE_SLOTS, np.zeros(_SIEVE_SLOTS, bool)
        for rows in self:
            seen[rows.select(slot).to_series()] = True
        return slot.map_batches(lambda slots: pl.Series(seen[slots]), pl.Boolean, is_elementwise=True)


def aligned(key: str, *spools: Spool) -> Iterator[list[pl.DataFrame]]:
    """A share of each spool at a time, such that all rows with one value of `key` come together, in their order."""
    count = math.ceil(sum(spool.size for spool in spools) / SHARE_BYTES)
    spread = pl.when(pl.col(key).is_null()).then(pl.int_range(pl.len(), dtype=pl.UInt64)).otherwise(pl.col(key).hash(1))
    return _dealt(spools, count, lambda rows: rows.select(spread % count).to_series())


def in_order(spool: Spool, key: str) -> Iterator[pl.DataFrame]:
    """Sorted, a share at a time. Equal values of `key` come together."""
    count = max(1, math.ceil(spool.size / SHARE_BYTES))
    step = max(1, spool.height // (_SAMPLED_FOR_A_SHARE * count))
    sample = pl.concat(Spool(rows.select(key).gather_every(step) for rows in spool))[key].sort()
    edges = sample[[len(sample) * number // count for number in range(1, count)]]
    return (rows.sort(key) for (rows,) in _dealt([spool], count, lambda rows: edges.search_sorted(rows[key])))


def _dealt(
    spools: Sequence[Spool], count: int, share_of: Callable[[pl.DataFrame], pl.Series]
) -> Iterator[list[pl.DataFrame]]:
    if count <= 1:
        yield [spool.collect() for spool in spools]
        return
    file = _FrameFile()
    dealt: list[list[list[_Extent]]] = [[[] for _ in spools] for _ in range(count)]
    for number, spool in enumerate(spools):
        for rows in evened(spool, SHARE_BYTES):  # in large gulps, or the pieces would be tiny
            for (place,), some in rows.group_by(share_of(rows).alias("share")):
                dealt[place][number].append(file.write(some))
    for extents in dealt:
        yield [
            pl.concat([spool.no_rows, *map(file.read, some)], rechunk=True)
            for spool, some in zip(spools, extents, strict=True)
        ]


class _FrameFile:
    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115 - closed with this object
        weakref.finalize(self, file.close)
        return file

    def write(self, frame: pl.DataFrame) -> _Extent:
        start, length = self._file.tell(), self._file.write(_packed(frame))
        self._file.flush()
        return length, start

    def read(self, extent: _Extent) -> pl.DataFrame:
        return pl.read_ipc_stream(os.pread(self._file.fileno(), *extent))


def _packed(frame: pl.DataFrame) -> bytes:
    """In the oldest layout, which holds no bytes but those of the frame's own strings."""
    return frame.write_ipc_stream(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getvalue()
