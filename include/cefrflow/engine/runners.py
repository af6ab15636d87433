"""The ways to run a loaded model, fastest first. One that fails gives way to the next."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from threading import Lock
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from cefrflow.engine import self_check
from cefrflow.engine.backbone import Backbone, Batch
from cefrflow.engine.block_parts import PARTS
from cefrflow.engine.fused import Fused
from cefrflow.engine.hardware import Hardware, Vectors
from cefrflow.engine.packing import TokenIds

log = logging.getLogger(__name__)


class Runner(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def runs_in_streams(self) -> bool: ...

    def prepare(self, texts: Sequence[TokenIds]) -> Batch: ...

    def pool(self, batch: Batch) -> Tensor: ...


def runners_for(backbone: Backbone) -> list[Runner]:
    hardware = backbone.hardware
    if backbone.model.config.model_type not in PARTS or not backbone.layer or hardware.widens:
        return [backbone]
    try:
        fused = Fused.of(backbone)
    except AttributeError as error:  # another release of Transformers may name a part otherwise
        note_fallback("fused blocks", error)
        return [backbone]
    return [*[fused.with_gpu_attention()] * (hardware.is_gpu and hardware.is_narrow), fused, backbone]


class Ladder:
    """A runner is used only once it has agreed with `plain`, which is what Transformers gave for the `probes`."""

    def __init__(
        self, name: str, runners: list[Runner], backbone: Backbone, probes: list[TokenIds], plain: Vectors
    ) -> None:
        self._name, self._runners, self._backbone, self._probes, self._plain = name, runners, backbone, probes, plain
        # A GPU runs one batch after another, so that each can reuse the last one's memory.
        self._launching = Lock() if backbone.hardware.is_gpu else nullcontext()
        while True:
            try:
                self.fast_probes = self._checked(self.top, backbone.hardware)
                break
            except Exception as error:  # a kernel can fail in any way
                self.step_down(self.top, error)

    @property
    def top(self) -> Runner:
        return self._runners[0]

    @property
    def in_floats(self) -> Runner:
        return next(runner for runner in self._runners if runner.name != "int8")

    @torch.inference_mode()
    def run(self, runner: Runner, texts: Sequence[TokenIds]) -> Vectors:
        batch = runner.prepare(texts)
        with self._launching:
            wait = self._backbone.hardware.fetch(runner.pool(batch))
        return wait()

    def step_up(self, runner: Runner, hardware: Hardware) -> None:
        self._checked(runner, hardware)
        self._runners = [runner, *self._runners]

    def step_down(self, failed: Runner, error: Exception) -> None:
        if failed is self._backbone:
            raise error
        note_fallback(failed.name, error)
        self._runners = [runner for runner in self._runners if runner is not failed]

    def compile(self, texts: list[TokenIds], *, must_win: bool) -> None:
        """`texts` are a real batch, on which the kernels are timed."""
        if not isinstance(uncompiled := self.top, Fused) or uncompiled is not self.in_floats:
            return
        try:
            compiled, started = uncompiled.compiled(), time.perf_counter()
            self.run(compiled, texts)
            self.step_up(compiled, self._backbone.hardware)
            log.info("Compiled in %.0f s", time.perf_counter() - started)
            if must_win and self._seconds(compiled, texts) > self._seconds(uncompiled, texts):
                self.step_down(compiled, TimeoutError("they are no faster"))
        except Exception as error:  # such as a machine with no compiler
            note_fallback("compiled blocks", error)

    def _checked(self, runner: Runner, hardware: Hardware) -> Vectors:
        probes = self._probes
        with self_check.narrow_window(self._backbone.model, probes):
            batches = [probes] if self._backbone.packs else [[probe] for probe in probes]
            fast = np.concatenate([self.run(runner, batch) for batch in batches])
        self_check.compare_states(self._name, hardware, fast, self._plain)
        return fast

    def _seconds(self, runner: Runner, texts: list[TokenIds]) -> float:
        started = time.perf_counter()
        self.run(runner, texts)
        return time.perf_counter() - started


def note_fallback(name: str, error: Exception, level: int = logging.WARNING) -> None:
    log.log(level, "Going on without %s: %s", name, str(error).strip().partition("\n")[0] or type(error).__name__)
