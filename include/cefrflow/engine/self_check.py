"""The comparison made at every load, since users bring GPUs and checkpoints that no test has seen."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from cefrflow.engine.hardware import Hardware
from cefrflow.errors import ModelError

log = logging.getLogger(__name__)
_Loaded = TypeVar("_Loaded")
# Unequal lengths, a shared beginning and several languages: what packing could get wrong.
TEXTS = (
    "Hi.",
    "The students who arrived late had to wait outside until the first part of the exam was over.",
    "The students who arrived early helped their teacher.",
    "Jag har bott i Sverige i två år, men ich spreche noch lieber Deutsch.",
)
FP32_ERROR = 1e-4
BF16_COSINE = 0.999


class Disagreement(ModelError):
    """The fast path and the plain one differ."""


def load_proven(load: Callable[[Hardware], _Loaded], device: str = "auto", precision: str = "auto") -> _Loaded:
    """`auto` means the fastest precision that agrees, so a model that bf16 cannot hold gets a try in fp32."""
    hardware = Hardware.choose(device, precision)
    try:
        return load(hardware)
    except Disagreement:
        if precision != "auto" or hardware.dtype == torch.float32:
            raise
    log.warning("bf16 is not exact enough for this model. Loading it in fp32.")
    gc.collect()
    torch.cuda.empty_cache()
    return load(Hardware.choose(device, "fp32"))


def compare_states(name: str, hardware: Hardware, fast: NDArray[np.float32], plain: NDArray[np.float32]) -> None:
    if not np.isfinite(plain).all():
        raise ModelError(f"{name} gives values that are not finite, even in fp32. Its weights are damaged.")
    ours, theirs = fast.astype(np.float64), plain.astype(np.float64)
    size = np.linalg.norm(theirs, axis=1)
    error = float((np.linalg.norm(ours - theirs, axis=1) / size).max())
    # At equal lengths, a relative error of sqrt(2 - 2c) is a cosine of c. Unlike a cosine, it also sees a wrong scale.
    allowed = FP32_ERROR if hardware.dtype == torch.float32 else (2 - 2 * BF16_COSINE) ** 0.5
    require_agreement(name, hardware, "hidden states", error, allowed)


def require_agreement(name: str, hardware: Hardware, what: str, error: float, allowed: float) -> None:
    if not error <= allowed:  # NaN fails too
        remedy = "Try device: cpu" if hardware.dtype == torch.float32 else "Set precision to fp32"
        raise Disagreement(
            f"Refusing to run {name} on {hardware}: its {what} differ from plain Transformers by {error:.2g}, "
            f"and {allowed:.2g} is allowed. {remedy}, and report this with the model's name."
        )
