"""Finds the machine's GPUs without torch, and gives each process one of its own."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it."""
    if _VISIBLE in os.environ:
        names = (name.strip() for name in os.environ[_VISIBLE].split(","))
        return [name for name in names if name.isdigit() or name.startswith(("GPU-", "MIG-"))]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return listed.stdout.split() if listed.returncode == 0 else []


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
                yield {_VISIBLE: gpu}
            finally:
                lock.release()
            return
