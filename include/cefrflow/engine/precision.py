"""bf16 for the matrix products alone. The residual stream, norms, positions and pooling stay in float32."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from cefrflow.engine.hardware import Hardware


def place(model: nn.Module, hardware: Hardware) -> None:
    """Move the weights one tensor at a time, so that no second copy of the model ever exists."""
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            large = parameter.ndim > 1 and isinstance(module, nn.Linear | Conv1D | nn.Embedding)
            parameter.data = parameter.data.to(hardware.device, hardware.dtype if large else torch.float32)
        if isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda _module, _inputs, embedded: embedded.float())
    model.to(hardware.device)


def fast_arithmetic(hardware: Hardware) -> AbstractContextManager[Any]:
    return torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.dtype == torch.bfloat16)


class WideArithmetic(TorchFunctionMode):
    """Runs a placed model in float32 by widening each matrix as it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (nn.functional.linear, torch.addmm):
            args = [value.float() if isinstance(value, torch.Tensor) else value for value in args]
        return func(*args, **(kwargs or {}))
