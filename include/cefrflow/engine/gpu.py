"""Whether torch can use a GPU, and why not."""

import os

import torch

from cefrflow.engine.cards import visible_gpus
from cefrflow.errors import ModelError

_USUAL_DEVICE = "CEFRFLOW_DEVICE"


def choose_device(setting: str) -> torch.device:
    """A machine that has a GPU, or is meant to, never falls back to its CPU: a night would take weeks."""
    name = os.environ.get(_USUAL_DEVICE, "auto") if setting == "auto" else setting
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() or (torch.version.cuda and visible_gpus()) else "cpu"
    if not name.startswith(("cpu", "cuda")):
        raise ModelError(f"{_USUAL_DEVICE} must be cpu or cuda.")
    device = torch.device(name)
    if device.type == "cuda" and (fault := _fault(device)):
        raise ModelError(f"torch {torch.__version__} cannot use {device}: {fault} To use the CPU, set device to cpu.")
    return device


def _fault(device: torch.device) -> str | None:
    if not torch.version.cuda:
        return "it was built without CUDA. Install a CUDA build."
    other_build = "install a build of torch for an older CUDA."
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).partition(". ")[0].rstrip(".")
        return f"{reason}. It needs a driver for CUDA {torch.version.cuda}: install one, or {other_build}"
    if (device.index or 0) >= torch.cuda.device_count():
        return f"it sees {torch.cuda.device_count()} GPUs."
    major, minor = torch.cuda.get_device_capability(device)
    oldest = min((int(name.partition("_")[2].rstrip("af")) for name in _nvidia_targets()), default=0)
    if 10 * major + minor < oldest:
        return f"its kernels need compute capability {oldest / 10}, and this GPU has {major}.{minor}. So {other_build}"
    return None


def _nvidia_targets() -> list[str]:
    return [name for name in torch.cuda.get_arch_list() if name.startswith(("sm_", "compute_"))]
