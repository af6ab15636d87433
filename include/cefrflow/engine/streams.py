"""Works on several batches at once, and gives their results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_streams[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], streams: int, *, divide_cores: bool
) -> Generator[Result, None, None]:
    """One stream is the caller's own thread."""
    if streams == 1:
        yield from map(work, items)
        return
    cores, started = torch.get_num_threads(), deque[Future[Result]]()
    share = max(1, cores // streams) if divide_cores else cores
    threads = ThreadPoolExecutor(streams, initializer=_use_threads, initargs=(share,))
    try:
        _use_threads(share)  # or the caller's idle threads would spin on the streams' cores
        for item in items:
            started.append(threads.submit(work, item))
            if len(started) > 2 * streams:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
        _use_threads(cores)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # or the thread's first operation would reset its count
    torch.set_num_threads(count)
