"""A lock on S3, between machines. It needs only that creating an object that exists fails, and no agreed time."""

import threading
import time
from contextlib import suppress
from itertools import count
from typing import Any, Self

from cefrflow.hub.client import Outpaced

# A holder that has been silent this long is taken for dead.
_SILENT_SECONDS = 30.0
_BEATS_IN_THAT_TIME = 6
_FREE = b"free"


class Lease:
    """Turns are numbered objects. The highest holds the lock, and keeps changing its object until it frees it."""

    def __init__(self, fs: Any, folder: str) -> None:
        self._fs, self._folder = fs, folder

    def __enter__(self) -> Self:
        while not self._take(self._next_turn()):
            pass
        self._done = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._heart.join()
        self._fs.pipe_file(self._path(self._turn), _FREE)

    def require_held(self) -> None:
        """A process that was suspended may have been taken for dead."""
        if max(self._turns(), default=0) != self._turn:
            raise Outpaced

    def _next_turn(self) -> int:
        """Waits until the last one is free, or its holder silent."""
        heard, since = None, time.monotonic()
        while last := max(self._turns(), default=0):
            with suppress(FileNotFoundError):  # a later turn has begun
                if (beat := (last, self._fs.cat_file(self._path(last)))) != heard:
                    heard, since = beat, time.monotonic()
                if beat[1] == _FREE or time.monotonic() - since > _SILENT_SECONDS:
                    break
            time.sleep(0.3)
        return last + 1

    def _take(self, turn: int) -> bool:
        try:
            self._fs.pipe_file(self._path(turn), b"0", mode="create")
        except OSError:  # servers differ in how they say that it exists
            if max(self._turns(), default=0) < turn:
                raise
            return False
        *earlier, last = sorted(self._turns())
        if last != turn:  # this turn had been taken and deleted while we waited
            return False
        for old in earlier:
            self._fs.rm_file(self._path(old))
        self._turn = turn
        return True

    def _beat(self) -> None:
        for number in count(1):
            if self._done.wait(_SILENT_SECONDS / _BEATS_IN_THAT_TIME):
                return
            with suppress(OSError):  # a few may be missed
                self._fs.pipe_file(self._path(self._turn), str(number).encode())

    def _turns(self) -> list[int]:
        self._fs.invalidate_cache()
        return [int(path.rpartition("/")[2]) for path in self._fs.find(self._folder)]

    def _path(self, turn: int) -> str:
        return f"{self._folder}/{turn}"
