"""Float rows parked on disk, so that a dataset of any size can be reordered in bounded memory."""

import os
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
        self._width = self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, lists: pa.Array | None) -> NDArray[np.int64]:
        """Returns the numbers by which they are taken."""
        first = self._count
        if lists is not None and len(lists):
            rows = lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)
            self._width, self._count = rows.shape[1], first + len(rows)
            self._file.write(rows.data)
        return np.arange(first, self._count)

    def take(self, numbers: NDArray[np.int64]) -> NDArray[np.float32]:
        self._file.flush()
        descriptor, size = self._file.fileno(), self._width * 4
        taken = b"".join([os.pread(descriptor, size, start) for start in (numbers * size).tolist()])
        return np.frombuffer(taken, np.float32).reshape(len(numbers), self._width)
