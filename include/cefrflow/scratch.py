"""Temporary folders for learner text. Each is locked while in use, so one that a killed process left can be told."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Lock

_PREFIX = "cefrflow-scratch-"
_in_use: set[Path] = set()
_deleting = Lock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    delete_abandoned_scratch()
    with TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, _locked(Path(name), fcntl.LOCK_EX):
        _in_use.add(Path(name))
        try:
            yield Path(name)
        finally:
            _in_use.discard(Path(name))


def delete_abandoned_scratch() -> None:
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        # An empty one may have been made a moment ago, and not be locked yet.
        with suppress(OSError):  # in use, gone, or another user's
            if any(folder.iterdir()):
                with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)


def delete_own_scratch(*more: Path) -> None:
    """For a process that will end without unwinding. Renaming first stops its other threads from adding files."""
    with _deleting:  # or another thread could end the process halfway through
        for folder in (*more, *_in_use.copy()):
            with suppress(OSError):
                shutil.rmtree(folder.rename(f"{folder}-deleted"))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
