"""Matrix products in 8-bit integers, on oneDNN.

Rounding costs least when all channels are alike. So each is centred, and scaled to share its size with its weights,
and each group of channels is mixed by a rotation, which spreads a large one over the others. The weights undo all
three. Each token is then rounded over its own range, so nothing is clipped and no text affects another.
"""

import math
from functools import cache, reduce

import torch
from torch import Tensor

from cefrflow.engine.products import Matrix

_GROUP = 32
# A channel that the sample texts left quiet may not be so in others.
_LEAST_SPREAD = 0.5  # of the median channel's
_TINY = 1e-12
# A rounded row ends in its step and its lowest value, as two floats.
_TRAILING_BYTES = 8


class Recorder:
    """A product that notes the mean and spread of each input channel, over the `counted` tokens."""

    def __init__(self, matrix: Matrix, counted: Tensor) -> None:
        self._matrix, self._counted = matrix, counted
        self.statistics = torch.stack([torch.zeros(matrix.weight.shape[1]), torch.ones(matrix.weight.shape[1])])

    def __call__(self, states: Tensor) -> Tensor:
        spread, mean = torch.std_mean(states[self._counted], dim=0)
        self.statistics = torch.stack([mean, spread])
        return self._matrix(states)


class Int8Product:
    """If it `consumes` its input, it works in that memory, which is still in cache."""

    def __init__(self, matrix: Matrix, statistics: Tensor, *, consumes: bool) -> None:
        self._consumes = consumes
        mean, spread = statistics
        spread = spread.hypot(_LEAST_SPREAD * spread.median())
        sizes = matrix.weight.square().mean(0).sqrt()
        share = ((spread + _TINY) / (sizes + 0.01 * sizes.median() + _TINY)).sqrt()
        self._scale, self._shift = 1 / share, -mean / share
        self._group = math.gcd(len(mean), _GROUP)
        self._bias = matrix(mean[None])[0]

        weight = self._rotated(matrix.weight * share)
        largest = weight.abs().amax(1)
        if pairs_saturate():
            largest = largest.maximum((weight[:, ::2] + weight[:, 1::2]).abs_().amax(1))
        self._steps = largest / 127 + _TINY
        rounded = weight.div_(self._steps[:, None]).round_()
        self._sums = rounded.sum(1) * self._steps
        self._packed = _packed(torch.nn.functional.pad(rounded.to(torch.int8), (0, _TRAILING_BYTES)))

    def __call__(self, states: Tensor) -> Tensor:
        alike = self._rotated(torch.addcmul(self._shift, states, self._scale, out=states if self._consumes else None))
        rows = torch.ops.quantized.embedding_bag_byte_prepack(alike)  # torch's one fused rounding of each row
        step, lowest = rows[:, -_TRAILING_BYTES:].contiguous().view(torch.float32).split(1, dim=1)
        product = _product(rows, self._packed, self._steps)
        return torch.addcmul(self._bias, product, step, out=product).addcmul_(lowest, self._sums)

    def _rotated(self, rows: Tensor) -> Tensor:
        return _rotation(self._group)(rows.view(-1, self._group)).view(rows.shape)


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.onednn.qlinear_prepack(weight, None)
    return packed


def _product(rows: Tensor, packed: Tensor, steps: Tensor) -> Tensor:
    no_offsets = torch.zeros(len(steps), dtype=torch.long)
    product: Tensor = torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, packed, steps, no_offsets, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return product


@cache
def pairs_saturate() -> bool:
    """Without VNNI, neighbouring products are first added in 16 bits, so two weights together must not pass 128."""
    rows, weight = torch.full((64, 64), 255, dtype=torch.uint8), torch.full((64, 64), 127, dtype=torch.int8)
    return bool((_product(rows, _packed(weight), torch.ones(64)) != 64 * 255 * 127).any())


@cache
def _rotation(width: int) -> Matrix:
    """Hadamard's."""
    halves = [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * int(math.log2(width))
    weight = reduce(torch.kron, halves, torch.ones(1, 1)).div(math.sqrt(width))
    return Matrix(torch.ops.mkldnn._reorder_linear_weight(weight, 1 << 15))
