"""Reads files in a child process that is watched, so that no file can take the memory or the night.

One child serves a whole run. It writes each file's tables to disk, and ends when its standard input closes.
"""

import atexit
import gc
import os
import pickle
import select
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from tempfile import mkdtemp
from typing import Any

import psutil

from cefrflow.config.sources import Columns
from cefrflow.errors import InputError, TransientError, without_learner_text
from cefrflow.scratch import scratch_folder
from cefrflow.sources.limits import require_size
from cefrflow.sources.tables import Table

MOST_MEMORY = 800 << 20
# Processor time, so that a busy machine rejects nothing.
BASE_SECONDS, SECONDS_PER_MIB = 30, 10
_KEPT_MEMORY = 250 << 20
_WATCH_SECONDS = 0.005


class Unopened(InputError):
    """The fault is not in the file's bytes, so it may pass while the file stays as it is."""


@dataclass(frozen=True)
class Tables:
    """A file's, on disk. They come as the child writes them, and a fault comes last. They can be gone through again."""

    folder: Path
    reading: Future[None]

    def __iter__(self) -> Iterator[Table]:
        for number in count():
            path = self.folder / str(number)
            while not (path.exists() or self.reading.done()):
                wait([self.reading], _WATCH_SECONDS)
            if self.reading.done():
                self.reading.result()
            if not path.exists():
                return
            yield pickle.loads(path.read_bytes())


def read_tables(name: str, path: Path, columns: Columns, encoding: str | None, scratch: Path) -> Tables:
    """`name` gives the format. The tables last as long as `scratch`."""
    require_size(size := path.stat().st_size)
    folder = Path(mkdtemp(dir=scratch))
    request = (name, path.absolute(), columns, encoding, folder)
    return Tables(folder, _READER.turns.submit(_READER.ask, request, BASE_SECONDS + SECONDS_PER_MIB * size / 2**20))


def read_path(path: Path, columns: Columns, encoding: str | None = None) -> list[Table]:
    with scratch_folder() as scratch:
        return list(read_tables(path.name, path, columns, encoding, scratch))


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Says which file a fault is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.quoting) from error


class _Reader:
    def __init__(self) -> None:
        self._child: psutil.Popen | None = None
        self.turns = ThreadPoolExecutor(1)

    def ask(self, request: object, seconds: float) -> None:
        try:
            child = self._started()
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            fault = _watched_answer(child, seconds)
            if child.memory_info().rss > _KEPT_MEMORY:  # which the caller is about to need
                self.stop()
        except BaseException:
            self.stop()
            raise
        if fault:
            raise fault

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(psutil.NoSuchProcess, BrokenPipeError), child:
                child.kill()

    def _started(self) -> psutil.Popen:
        if self._child and self._child.poll() is None:
            return self._child
        self.stop()
        # Its standard error could quote a file. More threads would cost memory, and gain nothing on such batches.
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        environment = os.environ | {"POLARS_MAX_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._child = psutil.Popen([sys.executable, "-P", "-m", __name__], env=environment, cwd="/", **pipes)
        try:
            pickle.load(self._child.stdout)
        except EOFError:
            raise TransientError(f"The file reader did not start. Try `python -m {__name__}` to see why.") from None
        return self._child


def _watched_answer(child: psutil.Popen, seconds: float) -> Any:
    deadline = child.cpu_times().user + seconds
    with suppress(EOFError, pickle.UnpicklingError, psutil.NoSuchProcess):
        while not select.select([child.stdout], [], [], _WATCH_SECONDS)[0]:
            if child.memory_info().rss > MOST_MEMORY:
                raise InputError(
                    f"Reading the file takes over {MOST_MEMORY >> 20} MiB of memory. Split it, delete stray cells, "
                    "or save it as CSV or JSON Lines."
                )
            if child.cpu_times().user > deadline:
                raise InputError("Reading the file takes far too long for its size. Save it again, or as plain text.")
        return pickle.load(child.stdout)
    raise Unopened("The reader crashed on this file, which may be damaged or too large. Save it again, or split it.")


def _serve() -> None:
    from cefrflow.sources.reading import read_file

    gc.set_threshold(100_000)  # the default spends half the time on rows that hold no cycle
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # so that a library's stray print cannot pass for an answer
    answer: Exception | None = None
    while True:
        answers.write(pickle.dumps(answer))
        request, answer = requests.get(), None
        try:
            for number, table in enumerate(read_file(*request)):
                (draft := request[-1] / "draft").write_bytes(pickle.dumps(table))
                draft.rename(draft.with_name(str(number)))
        except InputError as error:
            answer = InputError(error.message, error.quoting)
        except (OSError, ImportError) as error:  # a full disk is not the file's fault
            answer = TransientError(without_learner_text(error))
        except Exception as error:
            answer = InputError(f"The file cannot be read ({type(error).__name__}). Save it again, or split it.")


def _listen(requests: SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


_READER = _Reader()
atexit.register(_READER.stop)
os.register_at_fork(after_in_child=lambda: vars(_READER).update(vars(_Reader())))

if __name__ == "__main__":
    _serve()
