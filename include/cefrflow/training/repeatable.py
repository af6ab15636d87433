"""Makes a seed decide the result on a GPU too, where the fastest kernels add in whatever order their threads finish."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    before = torch.get_deterministic_debug_mode()
    # Not "warn", under which attention keeps its unordered backward pass.
    torch.set_deterministic_debug_mode("error" if device.type == "cuda" else before)
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
