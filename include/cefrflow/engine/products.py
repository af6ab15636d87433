"""Matrix products in floating point."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cefrflow.engine.cpu import HAS_ONEDNN

_WIDENED_IN_CACHE = 1 << 21  # weights at a time, on a CPU


@dataclass(frozen=True)
class Matrix:
    """As a product, it works in its weight's type."""

    weight: Tensor
    bias: Tensor | None = None

    def __call__(self, states: Tensor) -> Tensor:
        states = states.to(self.weight.dtype)
        is_cpu_fp32 = states.device.type == "cpu" and states.dtype == torch.float32
        if HAS_ONEDNN and is_cpu_fp32 and not torch.compiler.is_compiling():
            # torch's own choice is MKL, which runs at half the pace on AMD's CPUs with AVX-512.
            product: Tensor = torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, "none", [], "")
            return product
        return nn.functional.linear(states, self.weight, self.bias)


@dataclass(frozen=True)
class Widened:
    """Works in float32, widening the weight for as long as it takes."""

    matrix: Matrix

    def __call__(self, states: Tensor) -> Tensor:
        weight, bias = self.matrix.weight, self.matrix.bias
        if weight.dtype == torch.float32:
            return self.matrix(states)
        rows = max(1, _WIDENED_IN_CACHE // weight.shape[1]) if weight.device.type == "cpu" else len(weight)
        first, *more = (Matrix(part.float())(states) for part in weight.split(rows))
        product = torch.cat([first, *more], 1) if more else first
        return product if bias is None else product.add_(bias)


def joined(linears: Sequence[nn.Linear]) -> Matrix:
    """One matrix for layers that read the same input. Theirs become views of it, so no weight is held twice."""
    weight: Tensor = linears[0].weight
    if len(linears) > 1:
        weight = nn.Parameter(torch.cat([linear.weight for linear in linears]), requires_grad=False)
        for linear, rows in zip(linears, weight.split([linear.out_features for linear in linears]), strict=True):
            linear.weight.data = rows
    biases: list[Tensor] = [linear.bias for linear in linears if linear.bias is not None]
    return Matrix(weight, torch.cat(biases).to(weight.dtype) if biases else None)
