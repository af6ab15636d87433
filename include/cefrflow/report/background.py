"""Gives a page a summary in time: the current one if it is ready, else the last one while the store is counted."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

from cefrflow.config.settings import Pipeline
from cefrflow.report.standing import Counted
from cefrflow.report.summary import Summary, current_summary, saved_summary

_PATIENCE_SECONDS = 0.4
# A count that came too late for a page is kept this long, for that page's next try.
_KEPT_SECONDS = 5


class Count:
    def __init__(self, pipeline: Pipeline, future: Future[Summary]) -> None:
        self._pipeline, self._future = pipeline, future
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._missed, self._ended = False, float("inf")
        future.add_done_callback(lambda _future: setattr(self, "_ended", time.monotonic()))

    @property
    def is_of_use(self) -> bool:
        return not self._future.done() or (self._missed and time.monotonic() - self._ended < _KEPT_SECONDS)

    def counted(self) -> Counted:
        self._missed = not wait([self._future], max(0, self._deadline - time.monotonic())).done
        if self._missed:
            return Counted(saved_summary(self._pipeline), is_current=False)
        return Counted(self._future.result())


class Recounter:
    """One count at a time for each pipeline, however many pages are open."""

    def __init__(self) -> None:
        self._pool, self._lock = ThreadPoolExecutor(4, "cefrflow-count"), Lock()
        self._counts: dict[str, Count] = {}

    def begin(self, pipeline: Pipeline) -> Count:
        with self._lock:
            if not (pipeline.name in self._counts and self._counts[pipeline.name].is_of_use):
                self._counts[pipeline.name] = Count(pipeline, self._pool.submit(current_summary, pipeline))
            return self._counts[pipeline.name]
