"""What to compute, and loading the model that computes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import PreTrainedConfig

from cefrflow.engine import architectures, self_check
from cefrflow.engine.backbone import Backbone, Pooling
from cefrflow.engine.hardware import Hardware, Vectors
from cefrflow.engine.packing import TokenIds
from cefrflow.engine.tagging import Tagger
from cefrflow.engine.tokenizing import Tokenizer
from cefrflow.engine.weights import load_weights, read_config
from cefrflow.errors import ModelError
from cefrflow.hub.checkpoints import Checkpoint


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`config` and `tensors` stand in for the checkpoint's own, for formats that wrap an encoder."""

    checkpoint: Checkpoint
    layer: int = -1
    earlier: Sequence[int] = ()  # layers whose means are wanted too, rising
    pooling: Pooling = "mean"
    tagger: Tagger | None = None  # takes the place of the mean
    max_tokens: int | None = None
    append_eos: bool = False
    adapter: Checkpoint | None = None
    config: PreTrainedConfig | None = None
    tensors: dict[str, torch.Tensor] | None = None
    is_tuned: bool = False  # its weights are about to change, so only Transformers' own blocks will do

    @property
    def name(self) -> str:
        return (self.adapter or self.checkpoint).name

    def read_config(self) -> PreTrainedConfig:
        return self.config or read_config(self.checkpoint)

    def tokenizer(self, config: PreTrainedConfig) -> Tokenizer:
        longest = architectures.longest_input(config)
        limit = min(self.max_tokens or longest, longest)
        return Tokenizer(self.checkpoint.folder(weights=False), config, limit, append_eos=self.append_eos)

    def load(self, config: PreTrainedConfig, hardware: Hardware, probes: list[TokenIds]) -> tuple[Backbone, Vectors]:
        """With the plain path's answer for `probes`, taken before anything is merged or swapped."""
        model = load_weights(self.checkpoint, config, hardware, self.tensors)
        known_tokens = model.get_input_embeddings().weight.shape[0]  # type: ignore[index]
        if max(map(max, probes)) >= known_tokens:
            raise ModelError(f"The tokenizer of {self.name} has more tokens than its weights. Use the model's own.")
        backbone, adapted = Backbone(model, self.layer, self.pooling, hardware, self.tagger, self.earlier), None
        if self.adapter:
            from cefrflow.engine.lora import attach_adapter, merge_adapter  # peft takes a second to import

            adapted = attach_adapter(model, self.adapter)
        with self_check.narrow_window(backbone.model, probes):
            plain = torch.stack([backbone.plain(probe) for probe in probes]).cpu().numpy()
        if not np.isfinite(plain).all():
            raise ModelError(f"{self.name} gives values that are not finite, even in fp32. Its weights are damaged.")
        if adapted and not hardware.widens:  # merging rounds to the weights' type
            merge_adapter(adapted)
        backbone.speed_up()
        return backbone, plain
