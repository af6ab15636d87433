"""The two ways in which a base reads essays while it is trained."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cefrflow.annotators.band.model import FORMAT_VERSION, band_prompt, band_recipe, essay_recipe
from cefrflow.annotators.band.settings import MAX_TOKENS
from cefrflow.engine import architectures
from cefrflow.engine.engine import Engine
from cefrflow.engine.packing import TokenIds
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.self_check import load_proven
from cefrflow.engine.weights import read_config, skeleton
from cefrflow.grading.scales import Numbers, Places
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.essays import bounds_of, measured, over_windows, usual_layers
from cefrflow.training.progress import Advance
from cefrflow.training.ridge import evening
from cefrflow.training.task import Task
from cefrflow.training.tuning import Tuner

_INSTRUCT = "Assess this IELTS writing answer and give its overall band."
_SHARE_OF_MEASURES = 0.2


def reading_for(base: Checkpoint, task: Task) -> "Reading":
    return (Reading if architectures.is_causal(skeleton(read_config(base))) else _WholeReading)(base, task)


class Reading:
    """Of a causal model. An essay is one window here, and has no measures."""

    pooled = "the last token's state"

    def __init__(self, base: Checkpoint, task: Task) -> None:
        examples, options = task.examples, task.options
        self.meta: dict[str, Any] = {"cefrflow_format": 1, "instruct": _INSTRUCT}
        engine = _engine(band_recipe(base, MAX_TOKENS), task)
        prompts = [band_prompt(_INSTRUCT, *pair) for pair in zip(examples.questions, examples.texts, strict=True)]
        # On a CPU, each further block adds about a tenth of a whole pass to every epoch of every fold.
        usual = engine.backbone.depth if engine.hardware.is_gpu else 1
        windows = [[ids] for ids in engine.tokenizer.encode(prompts)[0]]
        self._take(engine, windows, torch.empty(len(prompts), 0), 0 if options.frozen else options.blocks or usual)

    def features(self, rows: Places, on_progress: Advance = lambda _count: None) -> Tensor:
        """Of those essays, which are in order, under the weights as they are now."""
        states = self.tuner.pooled(self.windows_of(rows), on_progress).numpy()
        whole = torch.from_numpy(over_windows(states, [self._essays[row] for row in rows]))
        return self.beside_measures(whole, torch.from_numpy(rows))

    def beside_measures(self, states: Tensor, essays: Tensor) -> Tensor:
        return torch.cat([self._measures[essays], states], 1)

    def windows_of(self, rows: Places) -> Places:
        return np.flatnonzero(np.isin(self.essay_of, rows))

    def scale(self, features: Tensor) -> Numbers:
        # The floor keeps a dimension that barely varies from magnifying bf16's rounding.
        return 1 / features.std(0).clamp(min=0.1 * float(features.square().mean().sqrt())).numpy()

    def _take(self, engine: Engine, essays: list[list[TokenIds]], measures: Tensor, blocks: int) -> None:
        self.engine, self._essays, self._measures = engine, essays, measures
        self.essay_of = np.repeat(range(len(essays)), [len(essay) for essay in essays])
        self.tuner = Tuner(engine, [window for essay in essays for window in essay], blocks, engine.hardware)


class _WholeReading(Reading):
    """Of an encoder. It is tuned only if that is asked for, and each window is then taught its essay's band."""

    pooled = "the mean states and 15 measures of the whole essay"

    def __init__(self, base: Checkpoint, task: Task) -> None:
        options, layers, texts = task.options, usual_layers(read_config(base)), task.examples.texts
        is_tuned = not options.frozen and (options.epochs or options.learning_rate or options.recipe == "published")
        blocks = options.blocks or (layers[-1] if is_tuned else 0)
        # What the blocks below the tuned ones give is kept for one layer only.
        layers = [layer for layer in layers if not blocks or layer >= layers[-1] - blocks]
        measures = measured(texts)
        self.meta = {"cefrflow_format": FORMAT_VERSION, "instruct": "", "layers": layers, "bounds": bounds_of(measures)}
        engine = _engine(essay_recipe(base, MAX_TOKENS, layers), task)
        self._take(engine, engine.tokenizer.windows(texts), torch.from_numpy(measures), blocks)

    def scale(self, features: Tensor) -> Numbers:
        measures, states = np.hsplit(features.numpy(), [self._measures.shape[1]])
        return np.asarray(np.r_[evening(measures, _SHARE_OF_MEASURES), evening(states)] * np.sqrt(states.shape[1]))


def _engine(recipe: Recipe, task: Task) -> Engine:
    tuned = replace(recipe, is_tuned=True)
    return load_proven(lambda hardware: Engine(tuned, hardware), task.options.device, task.options.precision)
