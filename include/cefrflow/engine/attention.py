"""Attention over a packed row: each token attends along its own text's path, and to nothing else.

The work follows each text's length and not the row's, and the same code runs on every device. An encoder's texts of
equal length are attended to where they lie. Other texts are gathered into small rectangles of similar length.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import Indices, Pack

PACKED_ATTENTION = "cefrflow_packed"
# A long text is cut into runs of this many queries, which bounds the size of its score matrix.
_RUN_QUERIES = 256
# Bounds on one rectangle: scores for each head, and gathered keys.
_MOST_SCORES = 1 << 22
_MOST_KEYS = 1 << 15
# Runs share a rectangle while they have at least this share of its keys.
_LEAST_FILL = 0.75
# Each length costs a kernel launch. With more than these in a batch, gathering is cheaper.
_MOST_LENGTHS = 48
_LONG = 64
# Not cuDNN, which an H100 would choose: it plans anew for each shape, and nearly every batch has new ones.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class AttentionPlan(Protocol):
    """Made once for a batch, and used by every block."""

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, softcap: float | None, window: int | None, /
    ) -> Tensor:
        """Each is tokens x heads x width. Keys and values may have fewer heads."""


class Planner(Protocol):
    def __call__(self, pack: Pack, hardware: Hardware, *, causal: bool) -> AttentionPlan: ...


@dataclass(frozen=True)
class _Rectangle:
    query_slots: Tensor  # runs x queries
    key_slots: Tensor  # runs x keys
    query_positions: Tensor  # runs x 1 x queries x 1
    key_ends: Tensor  # each query sees the keys before this position
    masks: dict[int | None, Tensor] = field(default_factory=dict, init=False)

    def mask(self, window: int | None) -> Tensor:
        if window not in self.masks:
            key_positions = torch.arange(self.key_slots.shape[1], device=self.key_slots.device)
            visible = key_positions < self.key_ends
            self.masks[window] = visible & (key_positions > self.query_positions - window) if window else visible
        return self.masks[window]


class _EqualLengths:
    """Needs no copy and no mask, so a GPU can use its flash kernel."""

    def __init__(self, shapes: list[tuple[int, int]], *, in_bf16: bool) -> None:
        self.shapes, self.in_bf16 = shapes, in_bf16  # texts x length

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float, *_: object) -> Tensor:
        sizes = [texts * length for texts, length in self.shapes]
        outputs = []
        for shape, *parts in zip(self.shapes, query.split(sizes), key.split(sizes), value.split(sizes), strict=True):
            queries, keys, values = (part.unflatten(0, shape).transpose(1, 2) for part in parts)
            if self.in_bf16 and shape[1] >= _LONG:
                attended = _in_bf16(queries, keys, values, scale)
            else:
                attended = _attended(queries, keys, values, None, scale)
            outputs.append(attended.transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs)


class _Rectangles:
    def __init__(self, pack: Pack, hardware: Hardware, *, causal: bool) -> None:
        text, first, end = _query_runs(pack)
        keys = end if causal else pack.lengths[text]
        self.rectangles: list[_Rectangle] = []
        output_rows = np.empty(len(pack.tokens), np.int64)
        filled = 0
        for runs in _similar_runs(end - first, keys):
            # Padding repeats a run's own last token: no row is empty, and no text's NaN can reach another.
            offsets = np.arange((end - first)[runs].max())
            query_positions = np.minimum(first[runs, None] + offsets, end[runs, None] - 1)
            key_positions = np.minimum(np.arange(keys[runs].max()), keys[runs, None] - 1)
            starts = pack.starts[text[runs], None]
            query_slots, key_slots = pack.paths[starts + query_positions], pack.paths[starts + key_positions]
            key_ends = query_positions + 1 if causal else keys[runs, None]
            parts = query_slots, key_slots, query_positions[:, None, :, None], key_ends[:, None, :, None]
            self.rectangles.append(_Rectangle(*map(hardware.put, parts)))
            output_rows[query_slots.ravel()] = filled + np.arange(query_slots.size)
            filled += query_slots.size
        self.output_rows = hardware.put(output_rows)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, softcap: float | None, window: int | None
    ) -> Tensor:
        if (queries_per_key := query.shape[1] // key.shape[1]) > 1:  # a GPU's masked kernel takes no grouped keys
            key, value = key.repeat_interleave(queries_per_key, 1), value.repeat_interleave(queries_per_key, 1)
        query, key, value = (states.contiguous() for states in (query, key, value))
        outputs = []
        for rectangle in self.rectangles:
            queries = _gather(query, rectangle.query_slots)
            keys, values = _gather(key, rectangle.key_slots), _gather(value, rectangle.key_slots)
            if softcap:
                attended = _soft_capped(queries, keys, values, rectangle.mask(window), scale, softcap)
            else:
                attended = _attended(queries, keys, values, rectangle.mask(window), scale)
            outputs.append(attended.transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).index_select(0, self.output_rows)


def plan_attention(pack: Pack, hardware: Hardware, *, causal: bool, in_bf16: bool = False) -> AttentionPlan:
    """No encoder that packs has a soft cap or a window."""
    firsts = np.flatnonzero(np.diff(pack.lengths, prepend=0))
    if causal or len(firsts) > _MOST_LENGTHS:
        return _Rectangles(pack, hardware, causal=causal)
    counts = np.diff(firsts, append=len(pack.lengths))
    return _EqualLengths(list(zip(counts.tolist(), pack.lengths[firsts].tolist(), strict=True)), in_bf16=in_bf16)


def _query_runs(pack: Pack) -> tuple[Indices, Indices, Indices]:
    """For each run of tokens to compute: its text, its first position and the position after its last."""
    runs = [
        (text, first, min(first + _RUN_QUERIES, length))
        for text, (shared, length) in enumerate(zip(pack.shared.tolist(), pack.lengths.tolist(), strict=True))
        for first in range(shared, length, _RUN_QUERIES)
    ]
    text, first, end = np.array(runs).T
    return text, first, end


def _similar_runs(queries: Indices, keys: Indices) -> Iterator[Indices]:
    remaining = np.argsort(-keys, kind="stable")
    while len(remaining):
        widest = keys[remaining[0]]
        similar = remaining[keys[remaining] >= _LEAST_FILL * widest]
        fitting = min(_MOST_SCORES // (widest * queries[similar].max()), _MOST_KEYS // widest)
        runs = similar[: max(1, fitting)]
        yield runs
        remaining = remaining[len(runs) :]


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attention_plan: AttentionPlan,
    scaling: float | None = None,
    softcap: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Transformers' attention interface: 1 x heads x tokens x width in, 1 x tokens x heads x width out."""
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return attention_plan.attend(query, key, value, scale, softcap, sliding_window)[None], None


def _gather(states: Tensor, slots: Tensor) -> Tensor:
    return torch.unflatten(states.index_select(0, slots.flatten()), 0, slots.shape).transpose(1, 2)


def _attended(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    with sdpa_kernel(_KERNELS) if queries.device.type == "cuda" else nullcontext():
        return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)


def _in_bf16(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """On a CPU it is twice as fast as SDPA for long texts. Its scores are rounded, though less than by int8."""
    scores = (queries * scale).bfloat16() @ keys.bfloat16().mT
    return (scores.softmax(-1) @ values.bfloat16()).to(values.dtype)


def _soft_capped(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, cap: float) -> Tensor:
    """SDPA has no soft cap. Scores stay in float32, because near Gemma's cap of 50 bf16 steps by 0.25."""
    with torch.autocast(queries.device.type, enabled=False):
        scores = (queries.float() @ keys.float().mT).mul_(scale / cap).tanh_() * cap
        weights: Tensor = scores.masked_fill_(~mask, -torch.inf).softmax(-1)
        return weights.to(values.dtype) @ values


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
