"""Float rows parked on disk, so that a dataset of any size can be reordered in bounded memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Spill:
    """Read and written by calls, since a memory map would count as the process's own memory."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115 - closed by __exit__
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, lists: pa.Array) -> None:
        if len(lists):
            rows = lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)
            self._width = rows.shape[1]
            self._file.write(rows.data)

    def take(self, rows: Iterable[int]) -> NDArray[np.float32]:
        self._file.flush()
        numbers, size = list(rows), self._width * 4
        taken = np.empty((len(numbers), self._width), np.float32)
        for row, number in zip(taken, numbers, strict=True):
            os.preadv(self._file.fileno(), [row.data], number * size)
        return taken
