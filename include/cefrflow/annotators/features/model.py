"""Loads a `features` folder. It holds plain arrays, so no upgrade of scikit-learn can make it unreadable."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from cefrflow.annotators.features.settings import Features
from cefrflow.errors import ModelError
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import Numbers
from cefrflow.models.annotator import Checkpoints
from cefrflow.models.criteria import Criteria
from cefrflow.models.essays import TEST_TEXT, EssayModel

if TYPE_CHECKING:
    from cefrflow.engine.engine import Engine
    from cefrflow.engine.hardware import Hardware
    from cefrflow.hub.checkpoints import Checkpoint

FORMAT_VERSION = 2
Arrays = Mapping[str, Numbers]
TERMS: dict[str, dict[str, Any]] = {
    "words": {"analyzer": "word", "ngram_range": (1, 2), "lowercase": True, "token_pattern": r"\b\w\w+\b"},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 4), "lowercase": False},
}
# Five levels at 1/200 of a vote each would be a tree's worth: no level is ruled out for want of one.
_LEAST_VOTE = 1e-3


def tf_idf(counts: Any, idf: Numbers) -> Numbers:
    weighting = TfidfTransformer(sublinear_tf=True)
    weighting.idf_ = idf
    return np.asarray(weighting.transform(counts.astype(np.float32)).toarray(), np.float32)


def open_encoder(base: "Checkpoint", layers: Sequence[int], annotator: Features, hardware: "Hardware") -> "Engine":
    from cefrflow.engine.engine import Engine  # Transformers takes seconds to import
    from cefrflow.engine.recipe import Recipe

    recipe = Recipe(checkpoint=base, layer=layers[-1], earlier=layers[:-1], max_tokens=annotator.max_tokens)
    return Engine(recipe, hardware, annotator.batch_tokens, annotator.compile)


def logits(features: Numbers, arrays: Arrays) -> Numbers:
    if "weight" in arrays:
        return np.asarray(features @ arrays["weight"].T + arrays["bias"], np.float32)
    # A forest: every text goes down every tree at once. A leaf is its own child.
    nodes = np.tile(arrays["roots"], (len(features), 1))
    while (arrays["left"][nodes] != nodes).any():
        goes_left = np.take_along_axis(features, arrays["feature"][nodes], axis=1) <= arrays["threshold"][nodes]
        nodes = np.where(goes_left, arrays["left"][nodes], arrays["right"][nodes])
    votes = np.log(arrays["votes"][nodes].mean(axis=1) + _LEAST_VOTE)
    return np.asarray(np.where(np.isfinite(features).all(axis=1, keepdims=True), votes, np.nan), np.float32)


class FeaturesModel(EssayModel):
    raw_width, fewest_words = len(LEVELS), 20

    def __init__(self, annotator: Features, checkpoints: Checkpoints, hardware: "Hardware") -> None:
        self.annotator, folder = annotator, checkpoints["model"]
        config = folder.json("config.json", "terms", "temperature")
        folder.require_format(config, FORMAT_VERSION)
        self._temperature = config["temperature"]
        self._counters = {name: CountVectorizer(vocabulary=own, **TERMS[name]) for name, own in config["terms"].items()}
        self.criteria, self.bounds = Criteria.of(folder), config.get("bounds")
        if base := config.get("base"):
            layers = [*base.get("earlier_layers", ()), base["layer"]]
            self.engine = open_encoder(checkpoints["base"], layers, annotator, hardware)
        try:
            self._arrays = load_file(folder.file("model.safetensors"))
            self.annotate([TEST_TEXT])
        except (SafetensorError, KeyError, ValueError, IndexError) as error:
            raise ModelError(
                f"The files of {folder.name} are damaged, or do not fit its base. Fetch it again, or train it again."
            ) from error
        self.check_engine()

    def terms(self, texts: Sequence[str]) -> list[Numbers]:
        return [tf_idf(own.transform(texts), self._arrays[f"{name}_idf"]) for name, own in self._counters.items()]

    def head(self, features: Numbers) -> Numbers:
        return np.asarray(logits(features, self._arrays) / self._temperature)
