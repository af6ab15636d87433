"""Loads a model, proves it against plain Transformers, and feeds it batches."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedConfig

from cefrflow.ahead import ahead
from cefrflow.checkpoints import Checkpoint
from cefrflow.engine import architectures, self_check
from cefrflow.engine.backbone import Backbone, Batch, Pooling
from cefrflow.engine.compiling import Compiler, Policy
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

    def open(self) -> tuple[PreTrainedConfig, Tokenizer]:
        """All but the weights."""
        config = self.config or read_config(self.checkpoint)
        longest = architectures.longest_input(config)
        limit = min(self.max_tokens or longest, longest)
        return config, Tokenizer(self.checkpoint.folder(weights=False), config, limit, append_eos=self.append_eos)


class Engine:
    def __init__(
        self, recipe: Recipe, hardware: Hardware, batch_tokens: int | None = None, compiling: Policy = "never"
    ) -> None:
        self.name, self.hardware = (recipe.adapter or recipe.checkpoint).name, hardware
        self.config, self.tokenizer = recipe.open()
        self._running = Lock()  # a batch changes the model while it runs, so threads take turns
        probes = self.tokenizer.encode(self_check.TEXTS)[0]
        try:
            self.plain_probes = self._load(recipe, probes)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise hardware.too_large(f"{self.name} ran out of memory while loading on {hardware}") from error
        self.width: int = self.plain_probes.shape[1]
        self.batch_tokens = batch_tokens or hardware.batch_tokens(
            self.width, shares_prefixes=self.backbone.shares_prefixes
        )
        self.compiler = Compiler(self.backbone, "never")
        self.fast_probes = self.pool(probes)
        self_check.compare_states(self.name, hardware, self.fast_probes, self.plain_probes)
        self.compiler = Compiler(self.backbone, compiling)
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

    def batches(self, texts: Sequence[TokenIds], later_tokens: int = 0) -> Iterator[tuple[list[int], Vectors]]:
        """Yields indices into `texts` with their vectors. `later_tokens` is about how many more the job has."""
        left = later_tokens + sum(map(len, texts))
        rows = self.in_order(texts, range(len(texts)))
        while rows:
            done = 0
            for part, batch in ahead(self._prepared(texts, rows)):
                with self._running:
                    vectors = self._try([texts[row] for row in part], batch, left)
                if vectors is None:
                    self._shrink([texts[row] for row in part])
                    break
                yield part, vectors
                done, left = done + len(part), left - len(batch.paths)
            rows = rows[done:]

    def in_order(self, texts: Sequence[TokenIds], rows: Sequence[int]) -> list[int]:
        """The order that wastes least."""
        return sorted(rows, key=texts.__getitem__ if self.backbone.shares_prefixes else lambda row: -len(texts[row]))

    def divide(self, texts: Sequence[TokenIds], rows: list[int], budget: int) -> Iterator[list[int]]:
        queue, start = [texts[row] for row in rows], 0
        shares, same_length = self.backbone.shares_prefixes, not self.backbone.packs
        while start < len(queue):
            end = batch_end(queue, start, budget, share_prefixes=shares, same_length=same_length)
            yield rows[start:end]
            start = end

    def _prepared(self, texts: Sequence[TokenIds], rows: list[int]) -> Iterator[tuple[list[int], Batch]]:
        for part in self.divide(texts, rows, self.batch_tokens):
            yield part, self.backbone.prepare([texts[row] for row in part])

    @torch.inference_mode()
    def _try(self, texts: list[TokenIds], batch: Batch, tokens_left: int) -> Vectors | None:
        """None on running out of memory. Returning lets go of the traceback, which holds the batch's tensors."""
        try:
            with fast_arithmetic(self.hardware):
                vectors = self.compiler.pool(batch, tokens_left)
            # Alone and in float32: bf16 may have overflowed, or a NaN may have come in through a shared prefix.
            for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
                with WideArithmetic():
                    vectors[row] = self.backbone.pool(self.backbone.prepare([texts[row]]))[0].cpu().numpy()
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
