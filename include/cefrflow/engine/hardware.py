"""Chooses device, precision and batch size for the machine at hand."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch

from cefrflow.errors import ModelError

# Larger CPU batches fall out of cache and run slower. Where prefixes are shared, twice this repays that.
_CPU_BATCH_TOKENS = 1024
# A GPU is saturated well before this.
_MOST_BATCH_TOKENS = 65_536
# A block's live activations, per token and unit of model width: a few float32 copies and an MLP four times as wide.
_ACTIVATION_BYTES = 96


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        chosen = torch.device(device)
        if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
            raise ModelError(
                f"device is {device}, but torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
                "Check the driver and that torch is a CUDA build, or set device to auto."
            )
        # Never fp16: Gemma's activations pass its largest number.
        narrow = precision == "bf16" or (precision == "auto" and _has_bf16(chosen))
        return cls(chosen, torch.bfloat16 if narrow else torch.float32)

    def __str__(self) -> str:
        return f"{self.device} in {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"

    def free_bytes(self) -> int | None:
        return torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else _free_host_bytes()

    def require_room(self, name: str, parameters: int) -> None:
        needed, free = parameters * self.dtype.itemsize, self.free_bytes()
        if free is not None and needed > free:
            raise self.too_large(f"{name} needs {needed / 1e9:.1f} GB on {self}, and {free / 1e9:.1f} GB is free")

    def too_large(self, finding: str) -> ModelError:
        halve = "set precision to bf16, which halves it, " if self.dtype == torch.float32 else ""
        return ModelError(f"{finding}. Free some memory, {halve}use a larger machine, or choose a smaller model.")

    def batch_tokens(self, width: int, *, shares_prefixes: bool) -> int:
        """Call with the weights in place. Half of what is free is left for attention and fragmentation."""
        if self.device.type != "cuda":
            return _CPU_BATCH_TOKENS * (2 if shares_prefixes else 1)
        fitting = (self.free_bytes() or 0) // 2 // (width * _ACTIVATION_BYTES)
        return max(256, min(fitting, _MOST_BATCH_TOKENS))


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator and cuBLAS raise a plain RuntimeError.
    said = re.search("can't allocate memory|out of memory|ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(said)


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def _free_host_bytes() -> int | None:
    """Linux only. A container's limit counts, since passing it kills the process without a message."""
    meminfo, container_limit = Path("/proc/meminfo"), Path("/sys/fs/cgroup/memory.max")
    available = re.search(r"MemAvailable:\s+(\d+)", meminfo.read_text()) if meminfo.exists() else None
    if not available:
        return None
    limit = container_limit.read_text().strip() if container_limit.exists() else "max"
    return min(int(available[1]) * 1024, int(limit)) if limit.isdigit() else int(available[1]) * 1024
