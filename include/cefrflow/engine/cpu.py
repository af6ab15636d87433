"""What this CPU can do. Limits that were put on torch, such as ATEN_CPU_CAPABILITY, count."""

import ctypes
import platform
import re
from functools import cache
from pathlib import Path

import torch

_VECTORS = torch.backends.cpu.get_cpu_capability()
HAS_ONEDNN = torch.backends.mkldnn.is_available() and _VECTORS in ("AVX2", "AVX512")
MOST_REUSED_BYTES = 31 << 20  # of one tensor
# M_TRIM_THRESHOLD, M_TOP_PAD, and M_MMAP_THRESHOLD at its largest.
_MALLOC_SETTINGS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}


def has_tiles() -> bool:
    """Intel's AMX."""
    return _VECTORS == "AVX512" and torch.cpu._is_amx_tile_supported()


def has_bf16() -> bool:
    return has_tiles() or (_VECTORS == "AVX512" and torch.cpu._is_avx512_bf16_supported())


def free_bytes() -> int | None:
    """Linux only. A container's limit counts, since passing it kills the process without a message."""
    meminfo, container_limit = Path("/proc/meminfo"), Path("/sys/fs/cgroup/memory.max")
    available = re.search(r"MemAvailable:\s+(\d+)", meminfo.read_text()) if meminfo.exists() else None
    if not available:
        return None
    limit = container_limit.read_text().strip() if container_limit.exists() else "max"
    return min(int(available[1]) * 1024, int(limit)) if limit.isdigit() else int(available[1]) * 1024


@cache
def keep_freed_memory() -> None:
    """glibc gives a batch's large tensors back to the system, and faulting them in again took a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)
