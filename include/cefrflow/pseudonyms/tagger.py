"""Runs a token classifier on the engine, and says of each word how likely it is to be in a name."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from transformers import AutoModelForTokenClassification

from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.tagging import Tagger
from cefrflow.engine.weights import load_pretrained, require_exact_fit
from cefrflow.errors import ModelError, some
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.loaded import Inputs, Loaded, Scores
from cefrflow.pseudonyms.finder import NameFinder
from cefrflow.pseudonyms.lexicon import lexicon_for
from cefrflow.pseudonyms.names import capitalised, names_in
from cefrflow.pseudonyms.spans import WORD

# What the labels of people, and of places, have in them.
_KINDS = (r"per|prs|name", r"loc|gpe|city|place|geo|country")
_CHUNK_TEXTS = 1000


class NameModel(Loaded):
    engine: Engine
    annotator: NameFinder
    raw_width = 1

    def __init__(self, annotator: NameFinder, checkpoints: Checkpoints, hardware: Hardware) -> None:
        self.annotator, checkpoint = annotator, checkpoints["model"]
        recipe = Recipe(checkpoint=checkpoint, max_tokens=annotator.max_tokens)
        config = recipe.read_config()
        self._kinds = _kinds_of([label for _, label in sorted((config.id2label or {}).items())], checkpoint.name)
        whole, report = load_pretrained(AutoModelForTokenClassification, checkpoint, deepcopy(config), "auto")
        require_exact_fit(checkpoint.name, missing=list(report["missing_keys"]))
        tagger = Tagger(deepcopy(_head_of(whole, checkpoint)).float().to(hardware.device), annotator.max_tokens)
        recipe = replace(recipe, tagger=tagger, tensors=whole.base_model.state_dict())
        self.engine = Engine(recipe, hardware, annotator.batch_tokens, annotator.compile)

    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        rows = list(inputs)
        for first in range(0, len(rows), _CHUNK_TEXTS):
            texts = [inputs[row][0] for row in rows[first : first + _CHUNK_TEXTS]]
            lexicons = [lexicon_for(text, self.annotator.language) for text in texts]
            chances, tokens = self.chances(list(map(capitalised, texts, lexicons)))
            names = [[span._asdict() for span in spans] for spans in map(names_in, texts, chances, lexicons)]
            raw = np.array([[each.max(initial=0)] for each in chances], np.float32)
            yield Scores(rows[first : first + _CHUNK_TEXTS], raw, tokens, [[] for _ in texts], {"names": names})

    def chances(self, texts: Sequence[str]) -> tuple[list[Raw], list[int]]:
        """For each text, words x (person, place), and its number of tokens."""
        located = self.engine.tokenizer.located(texts)
        logits = torch.from_numpy(self.engine.pool([ids for windows in located for ids, _ in windows]))
        tagged = iter(logits.unflatten(1, (-1, len(self._kinds))).softmax(2).numpy() @ self._kinds)
        found = []
        for text, windows in zip(texts, located, strict=True):
            by_letter = np.zeros((len(text), self._kinds.shape[1]), np.float32)
            for (_, offsets), tokens in zip(windows, tagged, strict=False):
                for (start, end), token in zip(offsets, tokens, strict=False):
                    by_letter[start:end] = token
            found.append(by_letter[[word.start() for word in WORD.finditer(text)]])
        return found, [sum(len(ids) for ids, _ in windows) for windows in located]


def _kinds_of(labels: list[str], name: str) -> Raw:
    """Labels x kinds."""
    kinds = np.array([[bool(re.search(kind, label.lower())) for kind in _KINDS] for label in labels])
    if not kinds.any(axis=0).all():
        raise ModelError(
            f"{name} must have labels for people and places, such as PER and LOC. It has {some(labels, 6)}."
        )
    return kinds.astype(np.float32)


def _head_of(whole: nn.Module, checkpoint: Checkpoint) -> nn.Linear:
    heads = [part for part in whole.children() if part is not whole.base_model and any(True for _ in part.parameters())]
    if len(heads) != 1 or not isinstance(heads[0], nn.Linear):
        raise ModelError(f"The head of {checkpoint.name} is more than one linear layer, so cefrflow cannot run it.")
    return heads[0]
