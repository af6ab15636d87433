"""The pooled state is itself the result."""

import numpy as np

from cefrflow.annotators.vectors.settings import Vectors
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.pooled import Model

_LARGEST_FP16 = 65504.0


class VectorModel(Model):
    def __init__(self, annotator: Vectors, checkpoints: Checkpoints, hardware: Hardware) -> None:
        recipe = Recipe(checkpoint=checkpoints["model"], layer=annotator.layer, max_tokens=annotator.max_tokens)
        super().__init__(annotator, Engine(recipe, hardware, annotator.batch_tokens, annotator.compile))

    def head(self, pooled: Raw) -> Raw:
        return np.nan_to_num(pooled, nan=0.0, posinf=_LARGEST_FP16, neginf=-_LARGEST_FP16)
