"""Gives each process a GPU of its own."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from cefrflow.engine.cards import VISIBLE, visible_gpus


@contextmanager
def least_busy_gpu(device: str = "auto") -> Iterator[dict[str, str]]:
    """Takes a seat at the GPU where the fewest are taken. Gives the variables that keep a child process to it.

    A pool counts slots but assigns no device. A seat is a file lock, so a killed process gives its seat back.
    """
    gpus = visible_gpus() if device in ("auto", "cuda") else []
    if len(gpus) < 2:
        yield {}
        return
    for seat in count():
        for gpu in gpus:
            lock = FileLock(Path(tempfile.gettempdir(), f"cefrflow-{os.getuid()}-gpu-{gpu.replace('/', '-')}-{seat}"))
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield {VISIBLE: gpu}
            finally:
                lock.release()
            return
