"""Loads a model, proves it against plain Transformers, and feeds it batches."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedConfig

from cefrflow.checkpoints import Checkpoint
from cefrflow.engine import architectures, self_check
from cefrflow.engine.backbone import Backbone, Pooling
from cefrflow.engine.hardware import Hardware, is_out_of_memory
from cefrflow.engine.packing import TokenIds, batch_end
from cefrflow.engine.precision import WideArithmetic, fast_arithmetic
from cefrflow.engine.tokenizing import Tokenizer
from cefrflow.engine.weights import load_weights, read_config
from cefrflow.errors import ModelError, TransientError

log = logging.getLogger(__name__)
Vectors = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What to compute. `config` and `tensors` stand in for the checkpoint's own, for formats that wrap an encoder."""

    checkpoint: Checkpoint
    layer: int = -1
    pooling: Pooling = "mean"
    max_tokens: int | None = None
    append_eos: bool = False
    adapter: Checkpoint | None = None
    config: PreTrainedConfig | None = None
    tensors: dict[str, torch.Tensor] | None = None


class Engine:
    def __init__(self, recipe: Recipe, hardware: Hardware, batch_tokens: int | None = None) -> None:
        self.name, self.hardware = (recipe.adapter or recipe.checkpoint).name, hardware
        self.config = recipe.config or read_config(recipe.checkpoint)
        longest = architectures.longest_input(self.config)
        self.max_tokens = min(recipe.max_tokens or longest, longest)
        folder = recipe.checkpoint.folder(weights=False)
        self.tokenizer = Tokenizer(folder, self.config, self.max_tokens, append_eos=recipe.append_eos)
        probes = self.tokenizer.encode(self_check.TEXTS)[0]
        try:
            self.plain_probes = self._load(recipe, probes)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise hardware.too_large(f"{self.name} ran out of memory while loading on {hardware}") from error
        self.width: int = self.plain_probes.shape[1]
        self.batch_tokens = batch_tokens or hardware.batch_tokens(self.width)
        self.fast_probes = self.pool(probes)
        self_check.compare_states(self.name, hardware, self.fast_probes, self.plain_probes)
        log.info("%s runs on %s, %d tokens a batch", self.name, hardware, self.batch_tokens)

    def _load(self, recipe: Recipe, probes: list[TokenIds]) -> Vectors:
        """Returns the plain path's answer for `probes`, taken before anything is merged or swapped."""
        model = load_weights(recipe.checkpoint, self.config, self.hardware, recipe.tensors)
        known_tokens = model.get_input_embeddings().weight.shape[0]  # type: ignore[index]
        if max(map(max, probes)) >= known_tokens:
            raise ModelError(f"The tokenizer of {self.name} has more tokens than its weights. Use the model's own.")
        self.backbone = Backbone(model, recipe.layer, recipe.pooling, self.hardware)
        adapted = None
        if recipe.adapter:
            from cefrflow.engine.lora import attach_adapter  # peft takes a second to import

            adapted = attach_adapter(model, recipe.adapter)
        plain = torch.stack([self.backbone.plain(probe) for probe in probes])
        if adapted:
            adapted.merge_and_unload()
        self.backbone.speed_up()
        return plain.cpu().numpy()

    def pool(self, texts: Sequence[TokenIds]) -> Vectors:
        """One vector for each text, in order."""
        vectors = np.empty((len(texts), self.width), np.float32)
        for rows, batch in self.batches(texts):
            vectors[rows] = batch
        return vectors

    def batches(self, texts: Sequence[TokenIds]) -> Iterator[tuple[list[int], Vectors]]:
        """Yields indices into `texts` with their vectors, in the order that wastes least."""
        shares = self.backbone.shares_prefixes
        order = sorted(range(len(texts)), key=texts.__getitem__ if shares else lambda row: -len(texts[row]))
        queue = [texts[row] for row in order]
        start = 0
        while start < len(queue):
            end = batch_end(queue, start, self.batch_tokens, share_prefixes=shares, same_length=not self.backbone.packs)
            vectors = self._try(queue[start:end])
            if vectors is None:
                self._shrink(queue[start:end])
                continue
            yield order[start:end], vectors
            start = end

    def _try(self, texts: list[TokenIds]) -> Vectors | None:
        """None on running out of memory. Returning lets go of the traceback, which holds the batch's tensors."""
        try:
            with fast_arithmetic(self.hardware):
                vectors: Vectors = self.backbone.fast(texts).cpu().numpy()
            # Alone and in float32: bf16 may have overflowed, or a NaN may have come in through a shared prefix.
            for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
                with WideArithmetic():
                    vectors[row] = self.backbone.fast([texts[row]])[0].cpu().numpy()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return None
        return vectors

    def _shrink(self, failed: list[TokenIds]) -> None:
        if len(failed) == 1:
            raise TransientError(
                f"{self.name} ran out of memory on {self.hardware} with one text of {len(failed[0])} tokens. "
                "Free some memory, or lower max_tokens."
            )
        self.batch_tokens = min(self.batch_tokens, sum(map(len, failed))) // 2
        torch.cuda.empty_cache()
        log.warning("Out of memory: going on with %d tokens a batch", self.batch_tokens)
