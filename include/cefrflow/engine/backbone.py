"""Runs a Transformers model up to one layer and pools it: the fast way, and the plain way to check it against."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel

from cefrflow.engine import architectures
from cefrflow.engine.attention import PACKED_ATTENTION, plan_attention
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import Pack, TokenIds, pack
from cefrflow.engine.precision import WideArithmetic, WideTokens, place
from cefrflow.errors import ModelError

Pooling = Literal["mean", "last"]


@dataclass(frozen=True)
class Batch:
    """Texts made ready on the device. The next can be made while this one runs."""

    pack: Pack
    inputs: dict[str, Any]
    paths: Tensor
    starts: Tensor
    last_slots: Tensor

    def mean(self, states: Tensor) -> Tensor:
        """Over each text's tokens."""
        return nn.functional.embedding_bag(self.paths, states.flatten(0, -2).float(), self.starts, mode="mean")


class _LayerReached(Exception):
    """Carries a block's input out of the model's own loop."""


def _on_input(block: nn.Module, take: Callable[[Tensor], None]) -> RemovableHandle:
    return block.register_forward_pre_hook(
        lambda _block, args, kwargs: take(args[0] if args else kwargs["hidden_states"]), with_kwargs=True
    )


def _stop(states: Tensor) -> None:
    raise _LayerReached(states)


class Backbone:
    """`layer` indexes Transformers' `hidden_states`: 0 is the embeddings, and only the last has the final norm."""

    def __init__(self, model: PreTrainedModel, layer: int, pooling: Pooling, hardware: Hardware) -> None:
        self.whole = model
        self.model: Any = model.get_encoder() if model.config.is_encoder_decoder else model
        self.depth: int = model.config.get_text_config(encoder=True).num_hidden_layers
        if not -self.depth - 1 <= layer <= self.depth:
            raise ModelError(f"layer is {layer}, but this model's layers are 0 to {self.depth}.")
        self.layer, self.pooling, self.hardware = layer % (self.depth + 1), pooling, hardware
        self.packs = architectures.can_pack(model.config)
        self.shares_prefixes = self.packs and architectures.is_causal(model)
        self.blocks = architectures.blocks_of(self.model, self.depth)
        if self.packs and self.blocks:
            del self.blocks[self.layer + 1 :]  # one more than needed, or the plain path would apply the final norm
        place(self.model, hardware)

    def speed_up(self) -> None:
        """Ends the use of `plain`."""
        if self.packs:
            self.model.set_attn_implementation(PACKED_ATTENTION)

    @torch.inference_mode()
    def plain(self, text: TokenIds) -> Tensor:
        """One text through Transformers' own code, in float32."""
        with WideArithmetic():
            output = self.model(input_ids=self._on_device([text]), output_hidden_states=True)
        states: Tensor = output.hidden_states[self.layer][0].float()
        return states[-1] if self.pooling == "last" else states.mean(0)

    def prepare(self, texts: Sequence[TokenIds]) -> Batch:
        """Unless the model packs, the texts must be of one length."""
        row = pack(texts, share_prefixes=self.shares_prefixes)
        inputs: dict[str, Any] = {"input_ids": self._on_device(row.tokens).view(1 if self.packs else len(texts), -1)}
        if self.packs:
            inputs |= {
                "position_ids": self._on_device(row.positions + architectures.first_position(self.model.config))[None],
                "attention_plan": plan_attention(row, causal=self.shares_prefixes, device=self.hardware.device),
                "use_cache": False,
            }
        last_slots = row.paths[row.starts + row.lengths - 1]
        return Batch(row, inputs, *map(self._on_device, (row.paths, row.starts, last_slots)))

    def pool(self, batch: Batch) -> Tensor:
        with ExitStack() as savings:
            if self.pooling == "last":
                if self.hardware.dtype != torch.float32 and not torch.is_grad_enabled():
                    savings.enter_context(WideTokens(batch.last_slots))
                if self.shares_prefixes and self.blocks and self.layer == self.depth:
                    savings.enter_context(_only_for(batch.last_slots, self.blocks[-1].get_submodule("mlp")))
            states = self.states(batch, self.layer)
        return states[batch.last_slots] if self.pooling == "last" else batch.mean(states)

    def means(self, batch: Batch, layers: list[int]) -> Tensor:
        """Texts x layers x width, from one pass. `layers` must rise."""
        found: list[Tensor] = []
        with ExitStack() as hooks:
            for block in (list(self.blocks or ())[layer] for layer in layers[:-1]):
                hooks.enter_context(_on_input(block, lambda states: found.append(batch.mean(states))))
            last = batch.mean(self.states(batch, layers[-1]))
        return torch.stack([*found, last], dim=1)

    def states(self, batch: Batch, layer: int) -> Tensor:
        """Slots x width. Later blocks are not run."""
        with ExitStack() as hooks:
            if self.blocks and layer < self.depth:
                hooks.enter_context(_on_input(self.blocks[layer], _stop))
            try:
                output = self.model(**batch.inputs, output_hidden_states=not self.blocks)
            except _LayerReached as reached:
                states: Tensor = reached.args[0]
            else:
                states = output.last_hidden_state if self.blocks else output.hidden_states[layer]
        return states.flatten(0, 1).float()

    def _on_device(self, ids: Any) -> Tensor:
        return torch.as_tensor(ids, dtype=torch.long, device=self.hardware.device)


@contextmanager
def _only_for(slots: Tensor, mlp: nn.Module) -> Iterator[None]:
    """Nothing reads what the last block's MLP gives the other tokens."""
    whole, wanted = mlp.forward, slots.unique()

    def forward(states: Tensor) -> Tensor:
        with torch.autocast(states.device.type, enabled=False), WideArithmetic():
            return torch.zeros_like(states).index_copy(1, wanted, whole(states[0, wanted])[None])

    mlp.forward = forward
    try:
        yield
    finally:
        del mlp.forward
