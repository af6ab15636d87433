"""Chooses precision and batch size for the machine at hand, and moves data to and from its device."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from cefrflow.engine import cpu
from cefrflow.engine.gpu import choose_device
from cefrflow.errors import ModelError

Vectors = NDArray[np.float32]
# Larger CPU batches fall out of cache and run slower. Where prefixes are shared, twice this repays that.
_CPU_BATCH_TOKENS = 1024
# A GPU is saturated well before this.
_MOST_BATCH_TOKENS = 65_536
# A block's live activations, per token and unit of model width: a few float32 copies and an MLP four times as wide.
_ACTIVATION_BYTES = 96


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of products in floating point
    int8_from: int | None = None  # the least width of a model for which integers are worth a try
    widens: bool = False  # float32 on weights that stay in bf16, each widened as it is used

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        chosen = choose_device(device)
        # Never fp16: Gemma's activations pass its largest number.
        narrow = precision == "bf16" or (precision == "auto" and _has_bf16(chosen))
        return cls(chosen, torch.bfloat16 if narrow else torch.float32)

    def __str__(self) -> str:
        return f"{self.device} in {'int8' if self.int8_from else 'bf16' if self.is_narrow else 'fp32'}"

    @property
    def is_gpu(self) -> bool:
        return self.device.type != "cpu"

    @property
    def is_narrow(self) -> bool:
        return self.dtype == torch.bfloat16

    @property
    def weight_type(self) -> torch.dtype:
        return torch.bfloat16 if self.widens else self.dtype

    def free_bytes(self) -> int | None:
        return torch.cuda.mem_get_info(self.device)[0] if self.is_gpu else cpu.free_bytes()

    def has_room(self, needed: float) -> bool:
        free = self.free_bytes()
        return free is None or needed <= free

    def with_room_for(self, name: str, parameters: int, stored: object) -> Self:
        """Weights that are stored in bf16 lose nothing by staying so."""
        is_tight = not self.is_narrow and not self.has_room(1.1 * parameters * self.dtype.itemsize)
        fitted = replace(self, widens=True) if is_tight and stored == torch.bfloat16 else self
        if not self.has_room(needed := parameters * fitted.weight_type.itemsize):
            free = self.free_bytes() or 0
            raise fitted.too_large(f"{name} needs {needed / 1e9:.1f} GB on {self}, and {free / 1e9:.1f} GB is free")
        return fitted

    def too_large(self, finding: str) -> ModelError:
        halve = "set precision to bf16, which halves it, " if self.weight_type == torch.float32 else ""
        return ModelError(f"{finding}. Free some memory, {halve}use a larger machine, or choose a smaller model.")

    def batch_tokens(self, width: int, *, shares_prefixes: bool) -> int:
        """Call with the weights in place. Half of what is free is left for attention and fragmentation.

        It is a power of two, so that a little more or less free memory leaves the batches as they were.
        """
        if not self.is_gpu:
            return _CPU_BATCH_TOKENS * (2 if shares_prefixes else 1)
        torch.cuda.empty_cache()  # what loading used and gave back counts as taken
        fitting = (self.free_bytes() or 0) // 2 // (width * _ACTIVATION_BYTES)
        return min(1 << max(256, fitting).bit_length() - 1, _MOST_BATCH_TOKENS)

    def put(self, values: NDArray[Any]) -> torch.Tensor:
        """From pinned memory, so the host does not wait for the work that is queued on the GPU."""
        on_host = torch.from_numpy(np.ascontiguousarray(values))
        return on_host.pin_memory().to(self.device, non_blocking=True) if self.is_gpu else on_host

    def fetch(self, pooled: torch.Tensor) -> Callable[[], Vectors]:
        """Queues the copy to the host. The call that it returns waits for that, and not for work queued later."""
        if not self.is_gpu:
            return pooled.numpy
        on_host, copied = pooled.to("cpu", non_blocking=True), torch.cuda.current_stream(self.device).record_event()

        def wait() -> Vectors:
            copied.synchronize()
            return on_host.numpy().copy()  # pinned memory is scarce, and results are kept for long

        return wait


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and cuBLAS raise a plain RuntimeError.
    said = re.search("can't allocate memory|out of memory|ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(said)


def _has_bf16(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device)[0] >= 8 if device.type == "cuda" else cpu.has_bf16()
