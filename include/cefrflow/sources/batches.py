"""Frames of a bounded size. Rows differ a thousandfold in length, so they are counted in bytes."""

from collections.abc import Iterable, Iterator

import polars as pl

BATCH_BYTES = 8 << 20
_CELL_BYTES = 16


def row_bytes(frame: pl.DataFrame) -> pl.Series:
    """As written out. In memory, equal strings may share their bytes."""
    strings = [name for name, kind in frame.schema.items() if kind == pl.String]
    nested = sum(frame[name].estimated_size() for name, kind in frame.schema.items() if kind.is_nested())
    sizes = pl.repeat(_CELL_BYTES * frame.width + int(nested) // max(1, frame.height), pl.len(), dtype=pl.Int64)
    return frame.select(pl.sum_horizontal(sizes, pl.col(strings).str.len_bytes())).to_series()


def cut(frame: pl.DataFrame, most: int) -> Iterator[tuple[pl.DataFrame, int]]:
    """Slices of about `most` bytes, each with its size."""
    sizes, start = row_bytes(frame), 0
    if (total := int(sizes.sum())) <= most:
        yield frame, total
        return
    for length in (sizes.cum_sum() // most).rle().struct.field("len"):
        yield frame.slice(start, length), int(sizes.slice(start, length).sum())
        start += length


def evened(frames: Iterable[pl.DataFrame], size: int = BATCH_BYTES) -> Iterator[pl.DataFrame]:
    """The same rows in order, with large frames cut and small ones joined."""
    waiting, held = [], 0
    for frame in frames:
        for piece, piece_bytes in cut(frame, size):
            waiting.append(piece)
            if (held := held + piece_bytes) >= size // 2:
                yield pl.concat(waiting)
                waiting, held = [], 0
    if held:
        yield pl.concat(waiting)
