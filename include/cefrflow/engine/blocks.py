"""A block for inference: four matrix products, and as little as possible between them.

It is two pure functions, one on each side of attention. So the same code runs in any arithmetic, and is compiled once
for all of a model's blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

Product = Callable[[Tensor], Tensor]
Rotary = tuple[Tensor, ...]  # cosines and signed sines, tokens x 1 x head width; empty for an encoder
Heads = tuple[Tensor, ...]  # queries, keys and values, tokens x heads x head width


class Products(NamedTuple):
    qkv: Product
    out: Product
    up: Product  # with the gate first, if there is one
    down: Product


class Parts(NamedTuple):
    """One of Transformers' blocks, by what each part does."""

    attention: Any
    linears: tuple[list[nn.Linear], ...]  # for each of the Products
    activation: Product
    norms: dict[str, tuple[Tensor, float]]  # weight and epsilon
    norm_biases: dict[str, Tensor]


class Block(ABC):
    """`stream` is the type of the states that pass between blocks."""

    def __init__(self, parts: Parts, products: Products, stream: torch.dtype) -> None:
        self.attention, self.activation, self.products, self.stream = (
            parts.attention,
            parts.activation,
            products,
            stream,
        )
        self.norms = {name: (weight.to(stream), epsilon) for name, (weight, epsilon) in parts.norms.items()}
        self.norm_biases = {name: bias.to(stream) for name, bias in parts.norm_biases.items()}
        self.head_width: int = getattr(self.attention, "head_dim", None) or self.attention.attention_head_size
        self.heads = [linear.out_features // self.head_width for linear in parts.linears[0]]
        self.scale: float = self.attention.scaling
        self.softcap: float | None = getattr(self.attention, "attn_logit_softcapping", None)

    @property
    def window(self) -> int | None:
        """Looked up each time, since the check at load narrows it."""
        owner = self.attention.config if self.attention.config.model_type == "mistral" else self.attention
        return getattr(owner, "sliding_window", None)

    @abstractmethod
    def before(self, states: Tensor, rotary: Rotary) -> Heads: ...

    @abstractmethod
    def after(self, states: Tensor, attended: Tensor) -> Tensor: ...

    def _heads(self, states: Tensor) -> Tensor:
        return self.products.qkv(states).view(len(states), -1, self.head_width)


class EncoderBlock(Block):
    def before(self, states: Tensor, rotary: Rotary) -> Heads:
        return self._heads(states).split_with_sizes(self.heads, 1)

    def after(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self._norm("attention", states + self.products.out(attended))
        return self._norm("mlp", states + self.products.down(self.activation(self.products.up(states))))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, epsilon = self.norms[name]
        return nn.functional.layer_norm(states, weight.shape, weight, self.norm_biases[name], epsilon)


class DecoderBlock(Block):
    def before(self, states: Tensor, rotary: Rotary) -> Heads:
        queries, keys, values = self.heads
        turning, value = self._heads(self._norm("attention", states)).split([queries + keys, values], 1)
        if "heads" in self.norms:
            weight, epsilon = self.norms["heads"]
            turning = nn.functional.rms_norm(turning, [self.head_width], None, epsilon) * weight
        cosines, sines = rotary
        turned = torch.addcmul(turning * cosines, turning.roll(self.head_width // 2, 2), sines)
        return *turned.to(value.dtype).split([queries, keys], 1), value

    def after(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self._add("after_attention", states, self.products.out(attended))
        gate, up = self.products.up(self._norm("mlp", states)).chunk(2, 1)
        return self._add("after_mlp", states, self.products.down(self.activation(gate) * up))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, epsilon = self.norms[name]
        return nn.functional.rms_norm(states, weight.shape, weight, epsilon)

    def _add(self, norm: str, states: Tensor, change: Tensor) -> Tensor:
        if norm not in self.norms:
            return states + change
        weight, epsilon = self.norms[norm]
        return torch.addcmul(states, nn.functional.rms_norm(change, weight.shape, None, epsilon), weight)
