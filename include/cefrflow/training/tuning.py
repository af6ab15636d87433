"""Gradient steps through a model's top blocks, on the engine's packed batches, so that no step computes padding."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import get_linear_schedule_with_warmup

from cefrflow.engine.backbone import Batch
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware, is_out_of_memory
from cefrflow.engine.packing import TokenIds
from cefrflow.engine.precision import fast_arithmetic
from cefrflow.errors import ModelError
from cefrflow.grading.scales import Places
from cefrflow.training.progress import Advance, Progress
from cefrflow.training.repeatable import repeatable

Loss = Callable[[Tensor, Tensor], Tensor]  # from pooled states and their rows, a loss for each
Forwards = Mapping[nn.Module, Callable[..., Any]]
_WARM_UP = 0.1
_LEAST_STEP_TOKENS = 1024
# With recomputing, the blocks' inputs and one block's activations are held, which is about this many blocks' worth.
_HELD_IF_RECOMPUTED = 4


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    seed: int


class Tuner:
    """Only the last `blocks` before the pooled layer can change. What the earlier ones give is kept, if it fits."""

    def __init__(self, engine: Engine, texts: Sequence[TokenIds], blocks: int, hardware: Hardware) -> None:
        self._engine, self._backbone, self._texts, self._hardware = engine, engine.backbone, texts, hardware
        if blocks and self._backbone.blocks is None:
            raise ModelError(f"The blocks of {engine.name} share their weights, and cannot be tuned. Add --frozen.")
        self.first = max(0, self._backbone.layer - blocks)
        self.blocks = self._backbone.running_blocks[self.first :]
        self._kept: dict[int, Tensor] = {}

    @property
    def is_cheap(self) -> bool:
        """Whether an epoch costs little beside one pass through the whole model."""
        return not self.blocks or (len(self.blocks) == 1 and bool(self._kept))

    def keep_lower_states(self, progress: Progress) -> None:
        needed = 4 * self._engine.width * sum(map(len, self._texts))
        room = Hardware.choose("cpu").free_bytes() or 0
        if not (self.first and self.blocks and self._backbone.packs) or needed > room // 3:
            return
        kept: dict[int, Tensor] = {}
        on_progress = progress("Running the blocks that stay", len(self._texts))
        for rows, batch in self._batches(np.arange(len(self._texts)), self._engine.batch_tokens):
            with torch.no_grad(), fast_arithmetic(self._hardware):
                states = self._backbone.states(batch, self.first)[batch.paths].cpu()
            kept |= dict(zip(rows, states.split(batch.pack.lengths.tolist()), strict=True))
            on_progress(len(rows))
        self._kept = kept

    def pooled(self, rows: Places, on_progress: Advance = lambda _count: None) -> Tensor:
        return self._gathered(rows, self._pool, on_progress)

    def layers(self, rows: Places, layers: list[int], on_progress: Advance) -> Tensor:
        """Layers x rows x width: the mean states of several layers, from one pass."""

        def pool(_rows: list[int], batch: Batch) -> Tensor:
            with fast_arithmetic(self._hardware):
                return self._backbone.means(batch, layers)

        return self._gathered(rows, pool, on_progress).transpose(0, 1)

    def train(
        self,
        rows: Places,
        loss: Loss,
        groups: list[dict[str, Any]],
        schedule: Schedule,
        on_progress: Advance,
    ) -> None:
        """AdamW on the parameter `groups`, with a linear warm-up and decay."""
        torch.manual_seed(schedule.seed)
        random = np.random.default_rng(schedule.seed)
        count = math.ceil(len(rows) / schedule.batch)
        steps = [step for _ in range(schedule.epochs) for step in np.array_split(random.permutation(rows), count)]
        parameters = [parameter.requires_grad_() for group in groups for parameter in group["params"]]
        optimizer = torch.optim.AdamW(groups, fused=True)
        rates = get_linear_schedule_with_warmup(optimizer, int(_WARM_UP * len(steps)), len(steps))
        for block in self.blocks:
            block.train()
        with repeatable(self._hardware.device):
            for step in steps:
                self.add_gradients(step, loss)
                nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                rates.step()
                on_progress(len(step))
        self._backbone.model.eval()

    @torch.no_grad()
    def _gathered(self, rows: Places, pool: Callable[[list[int], Batch], Tensor], on_progress: Advance) -> Tensor:
        found: dict[int, Tensor] = {}
        for part, batch in self._batches(rows, self._engine.batch_tokens):
            found |= dict(zip(part, pool(part, batch).cpu(), strict=True))
            on_progress(len(part))
        states = torch.stack([found[row] for row in rows])
        if not states.isfinite().all():
            raise ModelError(f"{self._engine.name} gives values that are not finite. Choose another base, or --frozen.")
        return states

    def add_gradients(self, rows: Places, loss: Loss) -> None:
        """Every tuned block holds its activations until the backward pass, or on a small GPU computes them again."""
        tokens, holding = self._engine.batch_tokens, max(1, len(self.blocks))
        recomputes = self._hardware.is_gpu and tokens // holding < _LEAST_STEP_TOKENS
        budget = max(_LEAST_STEP_TOKENS, tokens // (_HELD_IF_RECOMPUTED if recomputes else holding))
        # Not the last block, which pooling changes for the length of the forward pass.
        forwards = {block: partial(self._recomputed, block.forward) for block in self.blocks[:-1] if recomputes}
        try:
            for part, batch in self._batches(rows, budget):
                with _replaced(forwards):
                    pooled = self._pool(part, batch)
                (loss(pooled.cpu(), torch.tensor(part)).sum() / len(rows)).backward()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(f"Tuning {len(self.blocks)} blocks ran out of memory. Lower --blocks.") from error

    def _batches(self, rows: Places, budget: int) -> Iterator[tuple[list[int], Batch]]:
        for part in self._engine.divide(self._texts, self._engine.in_order(self._texts, rows.tolist()), budget):
            yield part, self._backbone.prepare([self._texts[row] for row in part])

    def _pool(self, rows: list[int], batch: Batch) -> Tensor:
        with fast_arithmetic(self._hardware), _replaced(self._from_kept_states(rows, batch)):
            return self._backbone.pool_as_is(batch)

    def _recomputed(self, forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
        def run(*inputs: Any) -> Any:
            with fast_arithmetic(self._hardware):
                return forward(*inputs, **named)

        return checkpoint(run, *inputs, use_reentrant=False)

    def _from_kept_states(self, rows: list[int], batch: Batch) -> Forwards:
        """The earlier blocks hand on the kept states, and compute nothing."""
        if not self._kept:
            return {}
        own = (self._kept[row][shared:] for row, shared in zip(rows, batch.pack.shared.tolist(), strict=True))
        states = torch.cat(list(own))[None].to(self._hardware.device)
        return dict.fromkeys(self._backbone.running_blocks[: self.first], lambda *_, **__: states)


@contextmanager
def _replaced(forwards: Forwards) -> Iterator[None]:
    for block, forward in forwards.items():
        block.forward = forward
    try:
        yield
    finally:
        for block in forwards:
            del block.forward
