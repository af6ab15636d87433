"""Loads a band checkpoint: a LoRA adapter, a head in an npz file, and meta.json."""

from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from cefrflow.annotators.band.settings import Band
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.weights import misfits, require_exact_fit
from cefrflow.errors import ModelError
from cefrflow.grading import flags
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.pooled import Model

FORMAT_VERSION = 1
HEAD_FILE = "head_np.npz"
HEAD_WIDTH = 512
_FEWEST_WORDS = 50


def band_prompt(instruct: str, question: str, essay: str) -> str:
    return f"Instruct: {instruct}\nQuery: {question.strip()}\n\n{essay.strip()}"


def band_recipe(base: Checkpoint, max_tokens: int | None, adapter: Checkpoint | None = None) -> Recipe:
    return Recipe(checkpoint=base, adapter=adapter, pooling="last", append_eos=True, max_tokens=max_tokens)


def band_head(width: int, hidden: int = HEAD_WIDTH) -> nn.Sequential:
    """The dropout only acts in training. It also makes the last layer number 3, as in the published file."""
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Dropout(0.1), nn.Linear(hidden, 2))


def mu_and_sigma(output: Tensor) -> tuple[Tensor, Tensor]:
    return output[:, 0], (0.5 * output[:, 1].clamp(-6, 4)).exp()


class BandModel(Model):
    def __init__(self, annotator: Band, checkpoints: Checkpoints, hardware: Hardware) -> None:
        adapter = checkpoints["model"]
        meta = adapter.json("meta.json", "instruct", "temperature")
        adapter.require_format(meta, FORMAT_VERSION)
        self.instruct, self.temperature = meta["instruct"], float(meta["temperature"])
        head_weights = _read_head(adapter)
        recipe = band_recipe(checkpoints["base"], annotator.max_tokens, adapter)
        if annotator.endpoint:
            from cefrflow.engine.endpoint import Endpoint  # its HTTP client may be missing from a lean image

            super().__init__(
                annotator, Endpoint(recipe, annotator.endpoint, annotator.served_as, annotator.batch_tokens)
            )
        else:
            super().__init__(annotator, Engine(recipe, hardware, annotator.batch_tokens, annotator.compile))
        self.layers = band_head(self.engine.width, len(head_weights.get("0.bias", range(HEAD_WIDTH))))
        slots = self.layers.state_dict()
        require_exact_fit(f"{HEAD_FILE} of {adapter.name}", **misfits(slots, head_weights))
        self.layers.load_state_dict(head_weights)
        self.layers.eval().requires_grad_(False)
        if isinstance(self.engine, Engine):
            self.require_same_grades(self.engine, self.head)

    def prompt(self, text: str, question: str) -> str:
        return band_prompt(self.instruct, question, text)

    def head(self, pooled: Raw) -> Raw:
        mu, sigma = mu_and_sigma(self.layers(torch.from_numpy(pooled)))
        return torch.stack([mu, sigma * self.temperature], dim=1).numpy()

    def warnings(self, text: str, question: str, tokens: int) -> list[str]:
        return [flags.TOO_SHORT] * (len(text.split()) < _FEWEST_WORDS) + [flags.NO_QUESTION] * (not question.strip())


def _read_head(adapter: Checkpoint) -> dict[str, Tensor]:
    try:
        with np.load(adapter.file(HEAD_FILE), allow_pickle=False) as arrays:
            return {key.replace("_", "."): torch.from_numpy(array).float() for key, array in arrays.items()}
    except (BadZipFile, ValueError, EOFError) as error:
        raise ModelError(f"{HEAD_FILE} of {adapter.name} is damaged. Fetch the model again.") from error
