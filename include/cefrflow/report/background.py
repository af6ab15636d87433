"""Gives a page a count in time: the current one if it is ready, else the last one while the store is counted."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

_PATIENCE_SECONDS = 0.4
# A count that came too late for a page is kept this long, for that page's next try.
_KEPT_SECONDS = 5


class Count[Result]:
    def __init__(self, future: Future[Result]) -> None:
        self._future, self._deadline = future, time.monotonic() + _PATIENCE_SECONDS
        self._missed, self._ended = False, float("inf")
        future.add_done_callback(lambda _future: setattr(self, "_ended", time.monotonic()))

    @property
    def is_of_use(self) -> bool:
        return not self._future.done() or (self._missed and time.monotonic() - self._ended < _KEPT_SECONDS)

    def in_time(self) -> Result | None:
        self._missed = not wait([self._future], max(0, self._deadline - time.monotonic())).done
        return None if self._missed else self._future.result()


class Recounter[Result]:
    """One count at a time under each name, however many pages are open."""

    def __init__(self) -> None:
        self._pool, self._lock = ThreadPoolExecutor(4, "cefrflow-count"), Lock()
        self._counts: dict[str, Count[Result]] = {}

    def begin(self, name: str, count: Callable[[], Result]) -> Count[Result]:
        with self._lock:
            if not (name in self._counts and self._counts[name].is_of_use):
                self._counts[name] = Count(self._pool.submit(count))
            return self._counts[name]
