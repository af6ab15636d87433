"""Loads a `features` folder. It holds plain arrays, so no upgrade of scikit-learn can make it unreadable."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from cefrflow.annotators.features.german import measures
from cefrflow.annotators.features.settings import Features
from cefrflow.errors import ModelError
from cefrflow.grading import flags
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import Numbers
from cefrflow.models.annotator import Checkpoints
from cefrflow.models.loaded import Inputs, Loaded, Scores

if TYPE_CHECKING:
    from cefrflow.engine.engine import Engine
    from cefrflow.engine.hardware import Hardware
    from cefrflow.hub.checkpoints import Checkpoint

FORMAT_VERSION = 1
Arrays = Mapping[str, Numbers]
TERMS: dict[str, dict[str, Any]] = {
    "words": {"analyzer": "word", "ngram_range": (1, 2), "lowercase": True, "token_pattern": r"\b\w\w+\b"},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 4), "lowercase": False},
}
_ESSAYS_AT_A_TIME = 64
_FEWEST_WORDS = 20
_TEST = "Das ist ein Test."
# Five levels at 1/200 of a vote each would be a tree's worth: no level is ruled out for want of one.
_LEAST_VOTE = 1e-3


def measured(texts: Sequence[str]) -> Numbers:
    return np.array([list(measures(text).values()) for text in texts], np.float32)


def tf_idf(counts: Any, idf: Numbers) -> Numbers:
    weighting = TfidfTransformer(sublinear_tf=True)
    weighting.idf_ = idf
    return np.asarray(weighting.transform(counts.astype(np.float32)).toarray(), np.float32)


def open_encoder(base: "Checkpoint", layer: int, annotator: Features, hardware: "Hardware") -> "Engine":
    from cefrflow.engine.engine import Engine  # Transformers takes seconds to import
    from cefrflow.engine.recipe import Recipe

    recipe = Recipe(checkpoint=base, layer=layer, max_tokens=annotator.max_tokens)
    return Engine(recipe, hardware, annotator.batch_tokens, annotator.compile)


def whole_essays(
    engine: "Engine", texts: Sequence[str], *, in_floats: bool = True
) -> Iterator[tuple[Numbers, list[int]]]:
    """Some essays at a time, in order: the mean state over all of an essay's windows, and its tokens."""
    for start in range(0, len(texts), _ESSAYS_AT_A_TIME):
        essays = engine.tokenizer.windows(texts[start : start + _ESSAYS_AT_A_TIME])
        windows = [window for essay in essays for window in essay]
        firsts, lengths = np.cumsum([0, *map(len, essays)])[:-1], np.array([len(window) for window in windows])
        tokens = np.add.reduceat(lengths, firsts)
        states = np.add.reduceat(engine.pool(windows, in_floats=in_floats) * lengths[:, None], firsts) / tokens[:, None]
        yield states.astype(np.float32), tokens.tolist()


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


class FeaturesModel(Loaded):
    engine: "Engine | None"
    raw_width = len(LEVELS)

    def __init__(self, annotator: Features, checkpoints: Checkpoints, hardware: "Hardware") -> None:
        self.annotator, folder = annotator, checkpoints["model"]
        config = folder.json("config.json", "terms", "temperature")
        folder.require_format(config, FORMAT_VERSION)
        self._temperature = config["temperature"]
        self._counters = {name: CountVectorizer(vocabulary=own, **TERMS[name]) for name, own in config["terms"].items()}
        base = config.get("base")
        self.engine = open_encoder(checkpoints["base"], base["layer"], annotator, hardware) if base else None
        try:
            self._arrays = load_file(folder.file("model.safetensors"))
            self.annotate([_TEST])
        except (SafetensorError, KeyError, ValueError, IndexError) as error:
            raise ModelError(
                f"The files of {folder.name} are damaged, or do not fit its base. Fetch it again, or train it again."
            ) from error
        if self.engine:
            self.require_same_grades(self.engine, lambda states: self._logits([_TEST] * len(states), states))

    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        every_row = list(inputs)
        for start in range(0, len(inputs), _ESSAYS_AT_A_TIME):
            rows = every_row[start : start + _ESSAYS_AT_A_TIME]
            texts = [inputs[row][0] for row in rows]
            tokens = words = [len(text.split()) for text in texts]
            states = None
            if self.engine:
                ((states, tokens),) = whole_essays(self.engine, texts, in_floats=in_floats)
            raw = self._logits(texts, states)
            said = [
                [flags.TOO_SHORT] * (count < _FEWEST_WORDS) + [flags.NOT_FINITE] * (not np.isfinite(own).all())
                for count, own in zip(words, raw, strict=True)
            ]
            yield Scores(rows, raw, tokens, said)

    def _logits(self, texts: Sequence[str], states: Numbers | None) -> Numbers:
        terms = (tf_idf(own.transform(texts), self._arrays[f"{name}_idf"]) for name, own in self._counters.items())
        features = np.hstack([measured(texts), *terms, *([] if states is None else [states])])
        return np.asarray(logits(features, self._arrays) / self._temperature)
