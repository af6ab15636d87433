"""When to compile, and where the kernels are kept."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal

import torch

from cefrflow.engine.caches import cache_folder

Policy = Literal["auto", "always", "never"]
# A CPU gains more by streams, which compiled blocks cannot use.
WORTH_SECONDS = {"cuda": 30.0, "cpu": math.inf}
_WARM_UP_BATCHES = 2
_KERNEL_FOLDER = "TORCHINDUCTOR_CACHE_DIR"


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its second shape makes it general in the number of tokens. `dynamic=True` would do the same to every width."""
    # torch keeps its kernels in the temporary folder, and a task's goes with the task.
    if Path(os.environ.get(_KERNEL_FOLDER, gettempdir())).is_relative_to(gettempdir()):
        os.environ[_KERNEL_FOLDER] = str(cache_folder("kernels"))
    return torch.compile(function, fullgraph=True)


class Pace:
    """Tells when a model has had, or is about to have, enough work to repay compiling. It does so once."""

    def __init__(self, policy: Policy, device: torch.device) -> None:
        self._policy, self._device, self.must_win = policy, device.type, policy == "auto"
        self._batches, self._seconds, self._last = 0, 0.0, 0.0

    def start(self) -> None:
        self._last = time.perf_counter()

    def repays(self, tokens: int, tokens_left: int) -> bool:
        """Call after each batch."""
        seconds = time.perf_counter() - self._last
        self._batches, self._seconds, self._last = self._batches + 1, self._seconds + seconds, self._last + seconds
        in_all = self._seconds + seconds * tokens_left / tokens
        is_long = self._batches > _WARM_UP_BATCHES and in_all > WORTH_SECONDS[self._device]
        if self._policy == "always" or (self._policy == "auto" and is_long and tokens_left):
            self._policy = "never"
            return True
        return False
