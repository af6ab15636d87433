"""Runs a backbone's weights through fused blocks, in floating point or in integers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cefrflow.engine import cpu
from cefrflow.engine.attention import Planner, plan_attention
from cefrflow.engine.backbone import Backbone, Batch
from cefrflow.engine.block_parts import PARTS
from cefrflow.engine.blocks import Block, DecoderBlock, EncoderBlock, Parts, Product, Products, Rotary
from cefrflow.engine.compiling import compiled
from cefrflow.engine.gpu_attention import Flash, Flex
from cefrflow.engine.int8 import Int8Product, Recorder
from cefrflow.engine.packing import TokenIds
from cefrflow.engine.precision import WideArithmetic
from cefrflow.engine.products import Matrix, Widened, joined

_ROW_STEP = 16


@dataclass(frozen=True)
class _FusedBatch(Batch):
    wide_slots: Tensor  # the tokens that are computed in float32 as well


@dataclass(frozen=True, eq=False)
class Fused:
    """A few tokens go through the `wide` blocks too, and only attention joins them with the rest.

    Mean pooling averages rounding away, but a single pooled token keeps all of its own. In integers, a decoder's first
    token is wide as well: its states are hundreds of times the others', and every later token attends to it.
    """

    name: str
    backbone: Backbone
    parts: list[Parts]
    matrices: list[Matrix]  # four for each block
    blocks: list[Block]
    wide: list[Block]
    before: Callable[..., Any]
    after: Callable[..., Any]
    most_rows: int | None  # at a time in an MLP, so that a CPU reuses its memory
    planner: Planner = plan_attention
    widens_first: bool = False
    runs_in_streams: bool = True

    @classmethod
    def of(cls, backbone: Backbone) -> Self:
        hardware, kind = backbone.hardware, DecoderBlock if backbone.shares_prefixes else EncoderBlock
        parts = [PARTS[backbone.model.config.model_type](block) for block in backbone.running_blocks]
        matrices = [joined(linears) for block in parts for linears in block.linears]
        # An encoder normalises its stream in every block, so rounding cannot pile up, and a GPU saves the traffic.
        stream = hardware.dtype if kind is EncoderBlock and hardware.is_gpu else torch.float32
        blocks, wide = _blocks(kind, parts, matrices, stream), _blocks(kind, parts, list(map(Widened, matrices)))
        row_bytes = max(len(matrix.weight) for matrix in matrices) * hardware.dtype.itemsize
        most_rows = None if hardware.is_gpu else _ROW_STEP * max(1, cpu.MOST_REUSED_BYTES // row_bytes // _ROW_STEP)
        return cls("fused blocks", backbone, parts, matrices, blocks, wide, kind.before, kind.after, most_rows)

    def with_gpu_attention(self) -> Self:
        is_capped = any(block.softcap for block in self.blocks)
        return replace(
            self, name="FlexAttention" if is_capped else "flash attention", planner=Flex if is_capped else Flash
        )

    def compiled(self) -> Self:
        """A CPU's kernels are built for one number of threads."""
        before, after = compiled(self.before), compiled(self.after)
        return replace(self, name="compiled blocks", before=before, after=after, runs_in_streams=False)

    @torch.inference_mode()
    def statistics(self, texts: Sequence[TokenIds]) -> list[Tensor]:
        """Of each product's input, as `in_int8` needs them."""
        batch = self.prepare(texts)
        counted = torch.from_numpy(np.flatnonzero(batch.pack.positions >= self.backbone.shares_prefixes))
        recorders = [Recorder(matrix, counted) for matrix in self.matrices]
        replace(self._with(recorders), most_rows=None).pool(batch)
        return [recorder.statistics for recorder in recorders]

    def in_int8(self, statistics: Sequence[Tensor]) -> Self:
        products = [
            Int8Product(matrix, own, consumes=name == "down")
            for matrix, own, name in zip(self.matrices, statistics, cycle(Products._fields), strict=False)
        ]
        planner = partial(plan_attention, in_bf16=cpu.has_bf16())
        return replace(self._with(products), name="int8", planner=planner, widens_first=self.backbone.shares_prefixes)

    def prepare(self, texts: Sequence[TokenIds]) -> Batch:
        batch = self.backbone.prepare(texts, self.planner)
        row, is_wide = batch.pack, (batch.pack.positions == 0) & self.widens_first
        is_wide[self.backbone.pooled_slots(row)] |= self.backbone.pooling != "mean"
        return _FusedBatch(**vars(batch), wide_slots=self.backbone.hardware.put(np.flatnonzero(is_wide)))

    def pool(self, batch: Batch) -> Tensor:
        assert isinstance(batch, _FusedBatch)
        backbone, slots = self.backbone, batch.wide_slots
        with WideArithmetic():  # ELECTRA's embeddings end in a product
            embedded = backbone.states(batch, 0)
        angles = self._rotary(embedded, batch)
        count, states = len(embedded), self._filled(embedded.to(self.blocks[0].stream))
        rotary = tuple(map(self._filled, angles))
        few, few_rotary = embedded[slots], tuple(part[slots] for part in angles)
        earlier = []
        for layer, (block, wide) in enumerate(zip(self.blocks, self.wide, strict=True)):
            if layer in backbone.earlier:
                earlier.append(batch.mean(states[:count].index_copy(0, slots, few.to(states.dtype))))
            heads = self.before(block, states, rotary)
            for every, own in zip(heads, wide.before(few, few_rotary) if len(slots) else (), strict=False):
                every[slots] = own.to(every.dtype)
            query, key, value = (every[:count] for every in heads)
            attended = batch.attention.attend(query, key, value, block.scale, block.softcap, block.window).flatten(1)
            if len(slots):
                few = wide.after(few, attended[slots])
            if self._is_read(block):
                states = self._after(block, states, self._filled(attended))
        if backbone.pooling != "mean":
            return self._normed(few[torch.searchsorted(slots, batch.pooled_slots)])
        states = self._normed(states[:count].index_copy_(0, slots, few.to(states.dtype)))
        last = backbone.from_every_token(batch, states)
        return torch.cat([*earlier, last], 1) if earlier else last

    def _after(self, block: Block, states: Tensor, attended: Tensor) -> Tensor:
        rows = self.most_rows or len(states)
        first, *more = (
            self.after(block, *parts) for parts in zip(states.split(rows), attended.split(rows), strict=True)
        )
        return torch.cat([first, *more]) if more else first

    def _is_read(self, block: Block) -> bool:
        """Whether anything reads what it gives the tokens that are not wide."""
        return self.backbone.pooling == "mean" or block is not self.blocks[-1]

    def _filled(self, rows: Tensor) -> Tensor:
        """oneDNN builds kernels for each number of rows that it meets, so it is shown only a few."""
        missing = 0 if self.backbone.hardware.is_gpu else -len(rows) % _ROW_STEP
        return torch.cat([rows, rows.new_zeros(missing, *rows.shape[1:])]) if missing else rows

    def _with(self, products: Sequence[Product]) -> Self:
        return replace(self, blocks=_blocks(type(self.blocks[0]), self.parts, products))

    def _rotary(self, embedded: Tensor, batch: Batch) -> Rotary:
        if not self.backbone.shares_prefixes:
            return ()
        cosines, sines = self.backbone.model.rotary_emb(embedded, batch.inputs["position_ids"])
        sines[..., : sines.shape[-1] // 2].neg_()
        return cosines[0, :, None], sines[0, :, None]

    def _normed(self, states: Tensor) -> Tensor:
        has_final_norm = self.backbone.shares_prefixes and self.backbone.layer == self.backbone.depth
        return self.backbone.model.norm(states) if has_final_norm else states


def _blocks(
    kind: type[Block], parts: list[Parts], products: Sequence[Product], stream: torch.dtype = torch.float32
) -> list[Block]:
    return [kind(own, Products(*products[4 * place : 4 * place + 4]), stream) for place, own in enumerate(parts)]
