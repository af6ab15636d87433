"""Transformers' modules with bf16 for the matrix products alone. All else stays in float32."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from cefrflow.engine.hardware import Hardware


def place(model: nn.Module, hardware: Hardware) -> None:
    """Moves the weights one tensor at a time, so that the process never holds a second copy of the model.

    Each is copied even if it stays on the CPU. As loaded it is a view of its file, and changes if that is overwritten.
    """
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            large = parameter.ndim > 1 and isinstance(module, nn.Linear | Conv1D | nn.Embedding)
            parameter.data = parameter.data.to(
                hardware.device, hardware.weight_type if large else torch.float32, copy=True
            )
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.to(hardware.device, copy=True))
        if isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda _module, _inputs, embedded: embedded.float())


def fast_arithmetic(hardware: Hardware) -> AbstractContextManager[Any]:
    if hardware.widens:
        return WideArithmetic()
    return torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.is_narrow)


def _widened(values: Sequence[Any]) -> list[Any]:
    return [value.float() if isinstance(value, torch.Tensor) else value for value in values]


class WideArithmetic(TorchFunctionMode):
    """Runs a placed model in float32 by widening each matrix as it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (nn.functional.linear, torch.addmm):
            args = _widened(args)
        return func(*args, **(kwargs or {}))
