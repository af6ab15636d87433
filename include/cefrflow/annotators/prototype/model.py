"""Loads a `cefr_prototype` checkpoint, whose tensor names are not published."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoConfig

from cefrflow import samples
from cefrflow.annotators.prototype.answers import by_sentence
from cefrflow.annotators.prototype.settings import Prototype
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.weights import read_config, read_tensors, require_exact_fit, skeleton
from cefrflow.errors import ModelError
from cefrflow.grading import flags
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import softmax
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.grader import expected_level
from cefrflow.models.loaded import Inputs, Scores
from cefrflow.models.pooled import Model

FORMAT_VERSION = 2
_FEWEST_TOKENS = 8
# What only the loss or the trainer reads. Any other tensor that is left over may be meant to change the grade.
_TRAINING_ONLY = re.compile(
    r"loss|criterion|(class|label|level|sample|pos)_?(weight|count|freq)|(^|[._])(step|epoch)s?$", re.I
)
# Of sample sentences one or two levels apart: the share that the right order must rank correctly, and its lead.
_LEAST_RANKED, _LEAST_LEAD = 0.7, 0.08


def similarities(pooled: Tensor, prototypes: Tensor, aggregation: str = "mean_prototype") -> Tensor:
    """Texts x levels, from prototypes shaped levels x k x width."""
    centres = normalize(prototypes, dim=-1).mean(dim=1)
    if aggregation == "mean_prototype":
        centres = normalize(centres, dim=-1)
    return (pooled @ centres.T).div(pooled.norm(dim=-1, keepdim=True).clamp_min(1e-12))


class PrototypeModel(Model):
    def __init__(self, annotator: Prototype, checkpoints: Checkpoints, hardware: Hardware) -> None:
        checkpoint = checkpoints["model"]
        config = checkpoint.json("config.json", "prototypes_per_class", "layer_index")
        checkpoint.require_format(config, FORMAT_VERSION)
        if config.get("num_labels", len(LEVELS)) != len(LEVELS):
            raise ModelError(f"{checkpoint.name} has {config['num_labels']} labels, not the six CEFR levels.")
        own_encoder = config.get("encoder_config")
        encoder_config = AutoConfig.for_model(**own_encoder) if own_encoder else read_config(checkpoints["base"])

        stored = read_tensors(checkpoint.file("model.safetensors"))
        tensors = {key: tensor for key, tensor in stored.items() if not _TRAINING_ONLY.search(key)}
        encoder = _take_encoder(tensors, list(skeleton(encoder_config).state_dict()))
        layouts = _take_prototypes(checkpoint.name, tensors, config["prototypes_per_class"], encoder_config.hidden_size)
        self.temperature = _take_temperature(tensors) or checkpoint.json("config.json", "temperature")["temperature"]
        self.offsets = torch.tensor(config.get("level_offsets", [0.0] * len(LEVELS)))
        require_exact_fit(checkpoint.name, missing=[] if encoder else ["the encoder"], unused=list(tensors))

        recipe = Recipe(
            checkpoint=checkpoint,
            config=encoder_config,
            tensors=encoder,
            layer=config["layer_index"],
            max_tokens=annotator.max_tokens,
        )
        engine = Engine(recipe, hardware, annotator.batch_tokens, annotator.compile)
        super().__init__(annotator, engine)
        self.aggregation = _stated(annotator.aggregation, config.get("aggregation")) or "mean_prototype"
        order = _stated(annotator.prototype_order, config.get("prototype_order"))
        self.prototypes = self._choose(engine, layouts, order).clone()  # or it would be a view of the file
        self.require_same_grades(engine, self.head)

    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        score = partial(super().score_usable, in_floats=in_floats)
        return score(inputs) if self.is_given_sentences else by_sentence(inputs, score)

    def head(self, pooled: Raw) -> Raw:
        return self._logits(pooled, self.prototypes)

    def warnings(self, text: str, question: str, tokens: int) -> list[str]:
        return [flags.TOO_SHORT] if tokens < _FEWEST_TOKENS else []

    def _logits(self, pooled: Raw, prototypes: Tensor) -> Raw:
        # A trained temperature can be over 1,000, which would magnify float32's rounding of a cosine.
        cosines = similarities(torch.from_numpy(pooled).double(), prototypes.double(), self.aggregation)
        logits = self.temperature * cosines + self.offsets
        return (logits - logits.amax(1, keepdim=True)).float().numpy()

    def _choose(self, engine: Engine, layouts: dict[str, Tensor], order: str | None) -> Tensor:
        if len(layouts) == 1:
            return next(iter(layouts.values()))
        if order:
            return layouts[order]
        sentences = samples.read("swedish")
        pooled = engine.pool(engine.tokenizer.encode([row["text"] for row in sentences])[0])
        levels = np.array([LEVELS.index(row["label"]) for row in sentences])
        ranked = {name: _share_ranked(self._logits(pooled, layout), levels) for name, layout in layouts.items()}
        worst, best = sorted(ranked, key=ranked.__getitem__)
        if ranked[best] < _LEAST_RANKED or ranked[best] - ranked[worst] < _LEAST_LEAD:
            raise ModelError(
                f"Cannot tell how {engine.name} orders its prototypes: by_level ranks {ranked['by_level']:.0%} "
                f"of graded Swedish sentence pairs correctly, and by_prototype {ranked['by_prototype']:.0%}. "
                "Set prototype_order to by_level (row = level * k + i) or by_prototype (row = i * 6 + level)."
            )
        return layouts[best]


def _stated(setting: str, saved: str | None) -> str | None:
    return saved if setting == "auto" else setting


def _share_ranked(logits: Raw, levels: Any) -> float:
    """Only near pairs count: the wrong order still tells the A levels from the C levels."""
    predicted = expected_level(softmax(logits))
    gap = levels[:, None] - levels
    return float((predicted[:, None] > predicted)[(gap == 1) | (gap == 2)].mean())


def _take_encoder(tensors: dict[str, Tensor], names: list[str]) -> dict[str, Tensor]:
    prefixes = Counter(key.removesuffix(name) for key in tensors for name in names if key.endswith(name))
    if not prefixes:
        return {}
    prefix = prefixes.most_common(1)[0][0]
    # With no prefix to go by, the encoder is whatever lies under its own modules.
    starts = tuple({prefix or name.split(".")[0] + "." for name in names})
    return {key.removeprefix(prefix): tensors.pop(key) for key in list(tensors) if key.startswith(starts)}


def _take_prototypes(name: str, tensors: dict[str, Tensor], k: int, width: int) -> dict[str, Tensor]:
    """Each way in which the stored tensor can be read as levels x k x width."""
    levels = len(LEVELS)
    shapes = {(levels * k, width), (levels, k, width), (k, levels, width)}
    found = [key for key, tensor in tensors.items() if tuple(tensor.shape) in shapes]
    if len(found) != 1:
        raise ModelError(f"{name} should hold one tensor of {levels * k} x {width} prototypes, but has {len(found)}.")
    stored = tensors.pop(found[0]).float()
    layouts = {}
    if stored.ndim == 2 or stored.shape[0] == levels:
        layouts["by_level"] = stored.reshape(levels, k, width)
    if (stored.ndim == 2 and k > 1) or (stored.ndim == 3 and stored.shape[1] == levels):
        layouts["by_prototype"] = stored.reshape(k, levels, width).transpose(0, 1)
    return layouts


def _take_temperature(tensors: dict[str, Tensor]) -> float | None:
    key = next((key for key, tensor in tensors.items() if "temp" in key.lower() and tensor.numel() == 1), None)
    if key is None:
        return None
    value = float(tensors.pop(key))
    return math.exp(value) if "log_temp" in key.lower() else value
