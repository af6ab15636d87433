"""Attention over a packed row in one kernel for each block. Both kinds take grouped keys as they are."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cefrflow.engine.compiling import compiled
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import Indices, Pack

_TILE = 128


class Flash:
    """A text's own tokens are its queries, and its whole path its keys. The kernel lines the two up at their ends."""

    def __init__(self, pack: Pack, hardware: Hardware, *, causal: bool) -> None:
        own = pack.lengths - pack.shared
        queries, keys = own[own > 0], pack.lengths[own > 0]
        self._causal, self._longest = causal, (int(queries.max()), int(keys.max()))
        self._edges = [hardware.put(np.r_[0, counts.cumsum()].astype(np.int32)) for counts in (queries, keys)]
        self._paths = hardware.put(pack.paths[(own > 0).repeat(pack.lengths)]) if pack.shared.any() else None

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, softcap: float | None, window: int | None
    ) -> Tensor:
        if self._paths is not None:
            key, value = key[self._paths], value[self._paths]
        seen = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
        # The kernel behind torch.nn.attention.varlen, whose own arguments change between releases.
        attended: Tensor = torch.ops.aten._flash_attention_forward(
            query, key, value, *self._edges, *self._longest, 0.0, self._causal, False, scale=scale, **seen
        )[0]
        return attended


class Flex:
    """For a soft cap, which flash attention lacks. A token is seen from itself to the end of the last text with it."""

    def __init__(self, pack: Pack, hardware: Hardware, *, causal: bool) -> None:
        count, ends = len(pack.tokens), np.zeros(len(pack.tokens), np.int64)
        np.maximum.at(ends, pack.paths, pack.last_slots.repeat(pack.lengths) + 1)
        # The kernel reads whole tiles.
        ends, positions = (np.pad(part, (0, -count % _TILE)) for part in (ends, pack.positions))
        self._ends, self._positions = hardware.put(ends), hardware.put(positions)
        counts, tiles = (hardware.put(part.astype(np.int32))[None, None] for part in _tiles_in_sight(ends))
        self._tiles = counts, tiles
        self._masks: dict[int | None, Any] = {}

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, softcap: float | None, window: int | None
    ) -> Tensor:
        if window not in self._masks:
            self._masks[window] = self._mask(len(query), window)
        heads_first = (states.transpose(0, 1)[None] for states in (query, key, value))
        attended: Tensor = flex_kernel()(*heads_first, _capped(softcap), self._masks[window], scale, enable_gqa=True)
        return attended[0].transpose(0, 1)

    def _mask(self, count: int, window: int | None) -> Any:
        from torch.nn.attention.flex_attention import BlockMask

        ends, positions = self._ends, self._positions
        # As a tensor, so that blocks with and without a window share one kernel.
        earliest = positions - (window or np.iinfo(np.int32).max)

        def sees(_text: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query < ends[key]) & (positions[key] > earliest[query])

        return BlockMask.from_kv_blocks(
            *self._tiles, BLOCK_SIZE=_TILE, mask_mod=sees, seq_lengths=(count, count), compute_q_blocks=False
        )


def _tiles_in_sight(ends: Indices) -> tuple[Indices, Indices]:
    """For each tile of queries: how many tiles of keys it needs, and all tiles with those first."""
    reach = ends.reshape(-1, _TILE).max(axis=1)
    tiles = np.arange(len(reach))
    needed = (tiles <= tiles[:, None]) & (reach > _TILE * tiles[:, None])
    return needed.sum(axis=1), np.argsort(~needed, axis=1, kind="stable")


@cache
def _capped(cap: float) -> Any:
    return lambda score, *_: cap * torch.tanh(score / cap)


@cache
def flex_kernel() -> Any:
    from torch.nn.attention.flex_attention import flex_attention

    return compiled(flex_attention)
