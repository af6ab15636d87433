"""The comparison made at every load, since users bring GPUs and checkpoints that no test has seen."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from cefrflow import samples
from cefrflow.engine.hardware import Hardware, Vectors
from cefrflow.engine.packing import TokenIds
from cefrflow.errors import ModelError

if TYPE_CHECKING:  # Transformers takes seconds to import
    from cefrflow.engine.tokenizing import Tokenizer

log = logging.getLogger(__name__)
_Loaded = TypeVar("_Loaded")
# Unequal lengths, a shared beginning and several languages: what packing could get wrong.
TEXTS = (
    "Hi.",
    "The students who arrived late had to wait outside until the first part of the exam was over.",
    "The students who arrived early helped their teacher.",
    "Jag har bott i Sverige i två år, men ich spreche noch lieber Deutsch.",
)
# Several runs of queries, and near the limit of every model that cuts its input.
_LONG_TOKENS = 768
FP32_ERROR = 1e-4
# At equal lengths, a relative error of sqrt(2 - 2c) is a cosine of c. Unlike a cosine, it also sees a wrong scale.
NARROW_ERROR = (2 - 2 * 0.999) ** 0.5


class Disagreement(ModelError):
    """The fast path and the plain one differ."""


def load_proven[Loaded](load: Callable[[Hardware], Loaded], device: str = "auto", precision: str = "auto") -> Loaded:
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


def probes_for(tokenizer: "Tokenizer") -> list[TokenIds]:
    essays = " ".join(row["text"] for row in samples.read("ielts")[:10])
    *short, long = tokenizer.encode([*TEXTS, essays])[0]
    return [*short, long if len(long) <= _LONG_TOKENS else long[: _LONG_TOKENS - 2] + long[-2:]]


@contextmanager
def narrow_window(model: Any, probes: list[TokenIds]) -> Iterator[None]:
    """Makes the long probe pass the attention window, at a fraction of the cost of one that passes Gemma's own."""
    half = max(map(len, probes)) // 2
    owners = [each for each in (model.config, *model.modules()) if (getattr(each, "sliding_window", 0) or 0) > half]
    windows = [(owner, owner.sliding_window) for owner in owners]
    for owner in owners:
        owner.sliding_window = half
    try:
        yield
    finally:
        for owner, window in windows:
            owner.sliding_window = window


def relative_errors(ours: Vectors, exact: Vectors) -> NDArray[np.float64]:
    theirs = exact.astype(np.float64)
    return np.asarray(np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1))


def compare_states(name: str, hardware: Hardware, fast: Vectors, plain: Vectors) -> None:
    allowed = NARROW_ERROR if hardware.is_narrow or hardware.int8_from else FP32_ERROR
    require_agreement(name, hardware, "hidden states", float(relative_errors(fast, plain).max()), allowed)


def require_agreement(name: str, hardware: Hardware, what: str, error: float, allowed: float) -> None:
    if not error <= allowed:  # NaN fails too
        remedy = "Try device: cpu" if hardware.dtype == torch.float32 else "Set precision to fp32"
        raise Disagreement(
            f"Refusing to run {name} on {hardware}: its {what} differ from plain Transformers by {error:.2g}, "
            f"and {allowed:.2g} is allowed. {remedy}, and report this with the model's name."
        )
