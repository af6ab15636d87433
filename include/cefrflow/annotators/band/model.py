"""Loads a band checkpoint: a LoRA adapter, a head in an npz file, and meta.json."""

from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from cefrflow.annotators.band.settings import Band
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.weights import misfits, require_exact_fit
from cefrflow.errors import ConfigError, ModelError
from cefrflow.grading import flags
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.criteria import Criteria
from cefrflow.models.essays import TEST_TEXT, EssayModel, measured
from cefrflow.models.loaded import Loaded
from cefrflow.models.pooled import Model

FORMAT_VERSION = 2  # a folder on a causal base is still of format 1
HEAD_FILE = "head_np.npz"
HEAD_WIDTH = 512
_FEWEST_WORDS = 50


def band_prompt(instruct: str, question: str, essay: str) -> str:
    return f"Instruct: {instruct}\nQuery: {question.strip()}\n\n{essay.strip()}"


def band_recipe(base: Checkpoint, max_tokens: int | None, adapter: Checkpoint | None = None) -> Recipe:
    return Recipe(checkpoint=base, adapter=adapter, pooling="last", append_eos=True, max_tokens=max_tokens)


def essay_recipe(
    base: Checkpoint, max_tokens: int | None, layers: list[int], adapter: Checkpoint | None = None
) -> Recipe:
    return Recipe(checkpoint=base, adapter=adapter, layer=layers[-1], earlier=layers[:-1], max_tokens=max_tokens)


def band_head(width: int, hidden: int = HEAD_WIDTH) -> nn.Sequential:
    """The dropout only acts in training. It also makes the last layer number 3, as in the published file."""
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Dropout(0.1), nn.Linear(hidden, 2))


def mu_and_sigma(output: Tensor) -> tuple[Tensor, Tensor]:
    return output[:, 0], (0.5 * output[:, 1].clamp(-6, 4)).exp()


def load_band(annotator: Band, checkpoints: Checkpoints, hardware: Hardware) -> Loaded:
    meta = checkpoints["model"].json("meta.json", "instruct", "temperature")
    checkpoints["model"].require_format(meta, FORMAT_VERSION)
    return (OnAnEncoder if "layers" in meta else Prompted)(annotator, checkpoints, hardware, meta)


class Prompted(Model):
    """The published way: a causal model's state after the instruction, the question and the essay."""

    def __init__(self, annotator: Band, checkpoints: Checkpoints, hardware: Hardware, meta: dict[str, Any]) -> None:
        adapter = checkpoints["model"]
        self.instruct, self.criteria, head_weights = meta["instruct"], Criteria.of(adapter), _read_head(adapter)
        recipe = band_recipe(checkpoints["base"], annotator.max_tokens, adapter)
        if annotator.endpoint:
            from cefrflow.engine.endpoint import Endpoint  # its HTTP client may be missing from a lean image

            super().__init__(
                annotator, Endpoint(recipe, annotator.endpoint, annotator.served_as, annotator.batch_tokens)
            )
        else:
            super().__init__(annotator, Engine(recipe, hardware, annotator.batch_tokens, annotator.compile))
        self._head = _Head(adapter, head_weights, self.engine.width, meta["temperature"])
        if isinstance(self.engine, Engine):
            self.require_same_grades(self.engine, self.head)

    def prompt(self, text: str, question: str) -> str:
        return band_prompt(self.instruct, question, text)

    def head(self, pooled: Raw) -> Raw:
        return self._head(pooled)

    def warnings(self, text: str, question: str, tokens: int) -> list[str]:
        return [flags.TOO_SHORT] * (len(text.split()) < _FEWEST_WORDS) + [flags.NO_QUESTION] * (not question.strip())


class OnAnEncoder(EssayModel):
    raw_width, fewest_words = 2, _FEWEST_WORDS

    def __init__(self, annotator: Band, checkpoints: Checkpoints, hardware: Hardware, meta: dict[str, Any]) -> None:
        adapter = checkpoints["model"]
        if annotator.endpoint:
            raise ConfigError(f"{adapter.name} is on an encoder, and endpoint is for a causal model. Remove it.")
        self.annotator, self.criteria, head_weights = annotator, Criteria.of(adapter), _read_head(adapter)
        self.bounds = meta.get("bounds")
        recipe = essay_recipe(checkpoints["base"], annotator.max_tokens, meta["layers"], adapter)
        self.engine = Engine(recipe, hardware, annotator.batch_tokens, annotator.compile)
        self._head = _Head(adapter, head_weights, measured([TEST_TEXT]).size + self.engine.width, meta["temperature"])
        self.check_engine()

    def head(self, features: Raw) -> Raw:
        return self._head(features)


class _Head:
    def __init__(self, adapter: Checkpoint, weights: dict[str, Tensor], width: int, temperature: float) -> None:
        self._layers, self._temperature = band_head(width, len(weights.get("0.bias", range(HEAD_WIDTH)))), temperature
        require_exact_fit(f"{HEAD_FILE} of {adapter.name}", **misfits(self._layers.state_dict(), weights))
        self._layers.load_state_dict(weights)
        self._layers.eval().requires_grad_(False)

    def __call__(self, states: Raw) -> Raw:
        mu, sigma = mu_and_sigma(self._layers(torch.from_numpy(states)))
        return torch.stack([mu, sigma * float(self._temperature)], dim=1).numpy()


def _read_head(adapter: Checkpoint) -> dict[str, Tensor]:
    try:
        with np.load(adapter.file(HEAD_FILE), allow_pickle=False) as arrays:
            return {key.replace("_", "."): torch.from_numpy(array).float() for key, array in arrays.items()}
    except (BadZipFile, ValueError, EOFError) as error:
        raise ModelError(f"{HEAD_FILE} of {adapter.name} is damaged. Fetch the model again.") from error
