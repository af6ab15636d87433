"""Loads a model, and feeds batches to its fastest runner."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from traceback import clear_frames

import numpy as np
import torch

from cefrflow.engine import cpu, self_check
from cefrflow.engine.compiling import Pace, Policy
from cefrflow.engine.hardware import Hardware, Vectors, is_out_of_memory
from cefrflow.engine.int8_fit import require_int8_suits
from cefrflow.engine.packing import TokenIds, in_batches
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.runners import Ladder, Runner, runners_for
from cefrflow.engine.streams import in_streams
from cefrflow.engine.weights import skeleton
from cefrflow.errors import TransientError

log = logging.getLogger(__name__)
# More would queue for Python's one interpreter.
_MOST_STREAMS = 8


class Engine:
    def __init__(
        self, recipe: Recipe, hardware: Hardware, batch_tokens: int | None = None, compiling: Policy = "never"
    ) -> None:
        self.name, self.config = recipe.name, recipe.read_config()
        parameters = skeleton(self.config).num_parameters()
        if hardware.int8_from:
            require_int8_suits(self.config, parameters, hardware)
        hardware = hardware.with_room_for(recipe.checkpoint.name, parameters, self.config.dtype)
        self.hardware = replace(hardware, int8_from=None)  # until `use_int8`
        self.tokenizer = recipe.tokenizer(self.config)
        probes = self_check.probes_for(self.tokenizer)
        try:
            self.backbone, self.plain_probes = recipe.load(self.config, self.hardware, probes)
            runners: list[Runner] = [self.backbone] if recipe.is_tuned else runners_for(self.backbone)
            self.ladder = Ladder(self.name, runners, self.backbone, probes, self.plain_probes)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise hardware.too_large(f"{self.name} ran out of memory while loading on {hardware}") from error
        self.width: int = self.plain_probes.shape[1]
        self.batch_tokens = batch_tokens or hardware.batch_tokens(
            self.width, shares_prefixes=self.backbone.shares_prefixes
        )
        cpu.keep_freed_memory()
        self._pace = Pace(compiling, hardware.device)

    @property
    def runner(self) -> Runner:
        return self.ladder.top

    def use_int8(self, in_int8: Runner, hardware: Hardware) -> None:
        self.ladder.step_up(in_int8, hardware)
        self.hardware = hardware

    def pool(self, texts: Sequence[TokenIds], *, in_floats: bool = False) -> Vectors:
        """One vector for each text, in order."""
        vectors = np.empty((len(texts), self.width), np.float32)
        for rows, batch in self.batches(texts, in_floats=in_floats):
            vectors[rows] = batch
        return vectors

    def batches(
        self, texts: Sequence[TokenIds], later_tokens: int = 0, *, in_floats: bool = False
    ) -> Iterator[tuple[list[int], Vectors]]:
        """Yields indices into `texts` with their vectors. `later_tokens` is about how many more the job has."""
        rows, left = self.in_order(texts, range(len(texts))), later_tokens + sum(map(len, texts))
        self._pace.start()
        while rows:  # the rest is laid out anew whenever the runner or the batch size changes
            done, runner = 0, self.ladder.in_floats if in_floats else self.runner
            streams, budget = self._streams(runner, sum(len(texts[row]) for row in rows))
            parts = self.divide(texts, rows, budget)
            outcomes = in_streams(
                partial(self._try, runner, texts), parts, streams, divide_cores=not self.hardware.is_gpu
            )
            with closing(outcomes):
                for part, vectors in outcomes:
                    ids = [texts[row] for row in part]
                    if isinstance(vectors, Exception):
                        self._recover(runner, ids, vectors)
                        break
                    yield part, vectors
                    done, left = done + len(part), left - (tokens := sum(map(len, ids)))
                    if self._pace.repays(tokens, left):
                        outcomes.close()
                        self.ladder.compile(ids, must_win=self._pace.must_win)
            rows = rows[done:]

    def in_order(self, texts: Sequence[TokenIds], rows: Sequence[int]) -> list[int]:
        """The order that wastes least."""
        return sorted(rows, key=texts.__getitem__ if self.backbone.shares_prefixes else lambda row: -len(texts[row]))

    def divide(self, texts: Sequence[TokenIds], rows: list[int], budget: int) -> Iterator[list[int]]:
        backbone = self.backbone
        return in_batches(texts, rows, budget, share_prefixes=backbone.shares_prefixes, same_length=not backbone.packs)

    def _streams(self, runner: Runner, tokens: int) -> tuple[int, int]:
        """How many batches to work on at once, and their size.

        A GPU's second stream lays out and queues a batch while the first waits for its own. On a CPU, cores that have a
        batch each never wait for one another, but a short job has too few to go round.
        """
        if self.hardware.is_gpu:
            return 2, self.batch_tokens
        streams = min(torch.get_num_threads(), _MOST_STREAMS, tokens // (2 * self.batch_tokens))
        return (streams, self.batch_tokens // 2) if streams > 1 and runner.runs_in_streams else (1, self.batch_tokens)

    def _try(self, runner: Runner, texts: Sequence[TokenIds], rows: list[int]) -> tuple[list[int], Vectors | Exception]:
        try:
            vectors = self.ladder.run(runner, [texts[row] for row in rows])
            # Alone and in float32: bf16 may have overflowed, or a NaN may have come in through a shared prefix.
            for place in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
                vectors[place] = self.backbone.wide(texts[rows[place]]).cpu().numpy()
        except Exception as error:
            clear_frames(error.__traceback__)  # they hold the batch's tensors
            return rows, error
        return rows, vectors

    def _recover(self, runner: Runner, failed: list[TokenIds], error: Exception) -> None:
        if not is_out_of_memory(error):
            self.ladder.step_down(runner, error)
        elif len(failed) == 1:
            raise TransientError(
                f"{self.name} ran out of memory on {self.hardware} with one text of {len(failed[0])} tokens. "
                "Free some memory, or lower max_tokens."
            )
        else:
            self.batch_tokens = min(self.batch_tokens, sum(map(len, failed))) // 2
            torch.cuda.empty_cache()
            log.warning("Out of memory: going on with %d tokens a batch", self.batch_tokens)
