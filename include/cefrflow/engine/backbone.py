"""Runs a Transformers model up to one layer and pools it: the fast way, and the plain way to check it against."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import RLock
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel

from cefrflow.engine import architectures
from cefrflow.engine.attention import PACKED_ATTENTION, AttentionPlan, Planner, plan_attention
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import Indices, Pack, TokenIds, pack
from cefrflow.engine.precision import WideArithmetic, fast_arithmetic, place
from cefrflow.engine.tagging import Tagger
from cefrflow.errors import ModelError

Pooling = Literal["mean", "first", "last"]


@dataclass(frozen=True)
class Batch:
    """Texts made ready on the device. The next can be made while this one runs."""

    pack: Pack
    inputs: dict[str, Any]
    paths: Tensor
    starts: Tensor
    pooled_slots: Tensor  # of each text, the one token that is read unless the mean is

    @property
    def attention(self) -> AttentionPlan:
        plan: AttentionPlan = self.inputs["attention_plan"]
        return plan

    def mean(self, states: Tensor) -> Tensor:
        """Over each text's tokens. The kernel adds in float32, whatever their type."""
        return nn.functional.embedding_bag(self.paths, states.flatten(0, -2), self.starts, mode="mean").float()


def pooled_plainly(states: Tensor, pooling: Pooling) -> Tensor:
    """Of one text's tokens."""
    return states.mean(0) if pooling == "mean" else states[0 if pooling == "first" else -1]


class _LayerReached(Exception):
    """Carries a block's input out of the model's own loop."""


def _on_input(block: nn.Module, take: Callable[[Tensor], None]) -> RemovableHandle:
    return block.register_forward_pre_hook(
        lambda _block, args, kwargs: take(args[0] if args else kwargs["hidden_states"]), with_kwargs=True
    )


def _stop(states: Tensor) -> None:
    raise _LayerReached(states)


class Backbone:
    """`layer` indexes Transformers' `hidden_states`: 0 is the embeddings, and only the last has the final norm.

    With `earlier` layers, their means come first in each text's vector.
    """

    name = "Transformers' blocks"
    runs_in_streams = False

    def __init__(
        self,
        model: PreTrainedModel,
        layer: int,
        pooling: Pooling,
        hardware: Hardware,
        tagger: Tagger | None = None,
        earlier: Sequence[int] = (),
    ) -> None:
        self.whole, self.tagger, self.earlier = model, tagger, earlier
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
        self._hooked = RLock()  # a batch changes the model while it runs, so threads take turns

    @property
    def running_blocks(self) -> list[nn.Module]:
        return list(self.blocks or ())[: self.layer]

    def speed_up(self) -> None:
        """Ends the use of `plain`."""
        if self.packs:
            self.model.set_attn_implementation(PACKED_ATTENTION)

    @torch.inference_mode()
    def plain(self, text: TokenIds) -> Tensor:
        """One text through Transformers' own code, in float32."""
        with WideArithmetic():
            output = self.model(input_ids=self.hardware.put(np.array([text])), output_hidden_states=True)
        states = torch.cat([output.hidden_states[layer][0] for layer in (*self.earlier, self.layer)], 1).float()
        return self.tagger.of_text(states) if self.tagger else pooled_plainly(states, self.pooling)

    @torch.inference_mode()
    def wide(self, text: TokenIds) -> Tensor:
        """As `plain`, for use after `speed_up`."""
        with WideArithmetic():
            return self.pool_as_is(self.prepare([text]))[0]

    def prepare(self, texts: Sequence[TokenIds], planner: Planner = plan_attention) -> Batch:
        """Unless the model packs, the texts must be of one length."""
        row, put = pack(texts, share_prefixes=self.shares_prefixes), self.hardware.put
        inputs: dict[str, Any] = {"input_ids": put(row.tokens).view(1 if self.packs else len(texts), -1)}
        if self.packs:
            inputs |= {
                "position_ids": put(row.positions + architectures.first_position(self.model.config))[None],
                "attention_plan": planner(row, self.hardware, causal=self.shares_prefixes),
                "use_cache": False,
            }
        return Batch(row, inputs, *map(put, (row.paths, row.starts, self.pooled_slots(row))))

    def pooled_slots(self, row: Pack) -> Indices:
        return row.paths[row.starts] if self.pooling == "first" else row.last_slots

    def pool(self, batch: Batch) -> Tensor:
        with fast_arithmetic(self.hardware):
            return self.pool_as_is(batch)

    def pool_as_is(self, batch: Batch) -> Tensor:
        """In the caller's arithmetic."""
        if self.earlier:
            return self.means(batch, [*self.earlier, self.layer]).flatten(1)
        with self._hooked, ExitStack() as savings:
            if self.pooling == "last" and self.shares_prefixes and self.blocks and self.layer == self.depth:
                savings.enter_context(_only_for(batch.pooled_slots, self.blocks[-1].get_submodule("mlp")))
            states = self.states(batch, self.layer)
        return self.from_every_token(batch, states) if self.pooling == "mean" else states[batch.pooled_slots]

    def from_every_token(self, batch: Batch, states: Tensor) -> Tensor:
        return self.tagger.of_texts(states[batch.paths], batch.starts) if self.tagger else batch.mean(states)

    def means(self, batch: Batch, layers: list[int]) -> Tensor:
        """Texts x layers x width, from one pass. `layers` must rise."""
        found: list[Tensor] = []
        with self._hooked, ExitStack() as hooks:
            for block in (list(self.blocks or ())[layer] for layer in layers[:-1]):
                hooks.enter_context(_on_input(block, lambda states: found.append(batch.mean(states))))
            last = batch.mean(self.states(batch, layers[-1]))
        return torch.stack([*found, last], dim=1)

    def states(self, batch: Batch, layer: int) -> Tensor:
        """Slots x width. Later blocks are not run."""
        with self._hooked, ExitStack() as hooks:
            if self.blocks and layer < self.depth:
                hooks.enter_context(_on_input(self.blocks[layer], _stop))
            try:
                output = self.model(**batch.inputs, output_hidden_states=not self.blocks)
            except _LayerReached as reached:
                states: Tensor = reached.args[0]
            else:
                states = output.last_hidden_state if self.blocks else output.hidden_states[layer]
        return states.flatten(0, 1).float()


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
