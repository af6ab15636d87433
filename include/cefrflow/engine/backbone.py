"""Runs a Transformers model up to one layer and pools it: the fast way, and the plain way to check it against."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from cefrflow.engine import architectures
from cefrflow.engine.attention import PACKED_ATTENTION, AttentionPlan
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import TokenIds, pack
from cefrflow.engine.precision import WideArithmetic, WideTokens, place
from cefrflow.errors import ModelError

Pooling = Literal["mean", "last"]


class _LayerReached(Exception):
    """Carries a block's input out of the model's own loop."""


def _stop(_block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    raise _LayerReached(args[0] if args else kwargs["hidden_states"])


class Backbone:
    """`layer` indexes Transformers' `hidden_states`: 0 is the embeddings, and only the last has the final norm."""

    def __init__(self, model: PreTrainedModel, layer: int, pooling: Pooling, hardware: Hardware) -> None:
        self.model: Any = model.get_encoder() if model.config.is_encoder_decoder else model
        self.depth: int = model.config.get_text_config(encoder=True).num_hidden_layers
        if not -self.depth - 1 <= layer <= self.depth:
            raise ModelError(f"layer is {layer}, but this model's layers are 0 to {self.depth}.")
        self.layer, self.pooling, self.hardware = layer % (self.depth + 1), pooling, hardware
        self.packs = architectures.can_pack(model.config)
        self.shares_prefixes = self.packs and architectures.is_causal(model)
        self._blocks = architectures.blocks_of(self.model, self.depth)
        if self.packs and self._blocks:
            del self._blocks[self.layer + 1 :]  # one more than needed, or the plain path would apply the final norm
        place(self.model, hardware)

    def speed_up(self) -> None:
        """Ends the use of `plain`."""
        if self.packs:
            self.model.set_attn_implementation(PACKED_ATTENTION)
        if self._blocks and self.layer < self.depth:
            self._blocks[self.layer].register_forward_pre_hook(_stop, with_kwargs=True)

    @torch.inference_mode()
    def plain(self, text: TokenIds) -> Tensor:
        """One text through Transformers' own code, in float32."""
        with WideArithmetic():
            output = self.model(input_ids=self._on_device([text]), output_hidden_states=True)
        return self._pool_rows(output.hidden_states[self.layer])[0]

    @torch.inference_mode()
    def fast(self, texts: Sequence[TokenIds]) -> Tensor:
        """Unless the model packs, the texts must be of one length."""
        if not self.packs:
            return self._pool_rows(self._states((slice(None), -1), input_ids=self._on_device(texts)))
        row = pack(texts, share_prefixes=self.shares_prefixes)
        last_slots = self._on_device(row.paths[row.starts + row.lengths - 1])
        states = self._states(
            (0, last_slots),
            input_ids=self._on_device(row.tokens)[None],
            position_ids=self._on_device(row.positions + architectures.first_position(self.model.config))[None],
            attention_plan=AttentionPlan(row, causal=self.shares_prefixes, device=self.hardware.device),
            use_cache=False,
        )[0].float()
        if self.pooling == "last":
            return states[last_slots]
        return nn.functional.embedding_bag(self._on_device(row.paths), states, self._on_device(row.starts), mode="mean")

    def _states(self, last_tokens: tuple[Any, Any], **inputs: Any) -> Tensor:
        sensitive = self.pooling == "last" and self.hardware.dtype != torch.float32
        try:
            with WideTokens(last_tokens) if sensitive else nullcontext():
                output = self.model(**inputs, output_hidden_states=not self._blocks)
        except _LayerReached as reached:
            states: Tensor = reached.args[0]
        else:
            states = output.last_hidden_state if self._blocks else output.hidden_states[self.layer]
        return states

    def _pool_rows(self, states: Tensor) -> Tensor:
        return states[:, -1].float() if self.pooling == "last" else states.float().mean(1)

    def _on_device(self, ids: Any) -> Tensor:
        return torch.as_tensor(ids, dtype=torch.long, device=self.hardware.device)
