"""Compiles the blocks, once a job has shown itself long enough to repay it.

All blocks share one set of kernels for any batch size. Attention stays outside them, since its plan changes with
every batch. Whatever goes wrong, such as a machine with no compiler, the job goes on uncompiled.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from cefrflow.engine.attention import PACKED_ATTENTION, packed_attention
from cefrflow.engine.backbone import Backbone, Batch
from cefrflow.engine.self_check import compare_states

log = logging.getLogger(__name__)
Policy = Literal["auto", "always", "never"]
# Compiling takes about a minute. A CPU spends so much of its time in matrix products that little is left to fuse.
WORTH_SECONDS = {"cuda": 300.0, "cpu": 3600.0}
_WARM_UP_BATCHES = 2


class Compiler:
    def __init__(self, backbone: Backbone, policy: Policy) -> None:
        self._backbone = backbone
        self._policy = policy if backbone.packs else "never"
        self._batches = 0
        self._forwards: dict[torch.nn.Module, Callable[..., Any]] = {}
        self.seconds = 0.0  # spent on compiling

    @property
    def is_compiled(self) -> bool:
        return bool(self._forwards)

    def pool(self, batch: Batch, tokens_left: int) -> NDArray[np.float32]:
        if self.is_compiled:
            try:
                with self._in_place():
                    return self._timed(batch)[0]
            except torch._dynamo.exc.TorchDynamoException as error:  # an odd shape is compiled anew
                self._give_up(error)
        vectors, seconds = self._timed(batch)
        self._batches += 1
        to_go = seconds * tokens_left / len(batch.paths)
        repays = self._batches > _WARM_UP_BATCHES and to_go > WORTH_SECONDS[self._backbone.hardware.device.type]
        if (self._policy == "always" or (self._policy == "auto" and repays)) and np.isfinite(vectors).all():
            self._compile(batch, vectors, seconds)
        return vectors

    def _compile(self, batch: Batch, expected: NDArray[np.float32], uncompiled_seconds: float) -> None:
        """The kernels must agree with the uncompiled ones on a real batch, and beat them."""
        backbone, must_win, self._policy = self._backbone, self._policy == "auto", "never"
        # Last-token pooling changes the last block for each batch.
        blocks = list(backbone.blocks or ())[: backbone.layer - (backbone.pooling == "last")]
        try:
            AttentionInterface.register(PACKED_ATTENTION, torch.compiler.disable(packed_attention))
            self._forwards = {block: torch.compile(block.forward, dynamic=True) for block in blocks}
            with self._in_place():
                vectors, self.seconds = self._timed(batch)
                compare_states("the compiled model", backbone.hardware, vectors, expected)
                if must_win and self._timed(batch)[1] > uncompiled_seconds:
                    raise TimeoutError("the compiled blocks are no faster")
            log.info("Compiled in %.0f s", self.seconds)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._forwards = {}
        log.warning("Going on without compiling: %s", str(error).partition("\n")[0])

    def _timed(self, batch: Batch) -> tuple[NDArray[np.float32], float]:
        started = time.perf_counter()
        return self._backbone.pool(batch).cpu().numpy(), time.perf_counter() - started

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        """Only for a batch, so that a row that is redone in float32 is not compiled too."""
        for block, forward in self._forwards.items():
            block.forward = forward
        try:
            yield
        finally:
            for block in self._forwards:
                del block.forward
