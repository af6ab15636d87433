"""Fits a small head on frozen states. Cross-validation chooses how long to train."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cefrflow.engine.engine import Engine
from cefrflow.errors import ModelError

Progress = Callable[[int], object]
_FOLDS = 5
_STEPS = 400
_STEPS_BETWEEN_LOOKS = 10
_BATCH = 256


@dataclass(frozen=True)
class Objective:
    new_head: Callable[[Tensor, Tensor], nn.Module]  # from the training states and targets
    optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    loss: Callable[[Tensor, Tensor], Tensor]  # for each row, from outputs and targets
    held_out_error: Callable[[Tensor, Tensor], float]


def frozen_states(engine: Engine, prompts: Sequence[str], on_progress: Progress) -> Tensor:
    states = np.empty((len(prompts), engine.width), np.float32)
    for rows, vectors in engine.batches(engine.tokenizer.encode(prompts)[0]):
        states[rows] = vectors
        on_progress(len(rows))
    if not np.isfinite(states).all():
        raise ModelError(f"{engine.name} gives values that are not finite for some of the texts. Choose another base.")
    return torch.from_numpy(states)


def fit(
    objective: Objective, states: Tensor, targets: Tensor, texts: Sequence[str], seed: int
) -> tuple[nn.Module, Tensor]:
    """The head trained on everything, and each row's output from a head that had not seen it."""
    folds = fold_of_each(texts, seed)
    looks: Tensor | None = None
    for fold in range(_FOLDS):
        unseen = folds == fold
        for look, head in enumerate(_train(objective, states[~unseen], targets[~unseen], seed)):
            with torch.no_grad():
                outputs = head(states[unseen])
            if looks is None:
                looks = torch.empty(_STEPS // _STEPS_BETWEEN_LOOKS, len(states), outputs.shape[1])
            looks[look, unseen] = outputs
    assert looks is not None
    best = min(range(len(looks)), key=lambda look: objective.held_out_error(looks[look], targets))
    head = next(head for look, head in enumerate(_train(objective, states, targets, seed)) if look == best)
    return head.requires_grad_(False), looks[best]


def fold_of_each(texts: Sequence[str], seed: int) -> Tensor:
    """Copies of one text share a fold."""
    distinct = sorted(set(texts))
    fold_of = dict(zip(distinct, np.random.default_rng(seed).permutation(len(distinct)) % _FOLDS, strict=True))
    return torch.tensor([fold_of[text] for text in texts])


def inverse_frequency(targets: Tensor) -> Tensor:
    _, classes, counts = targets.unique(return_inverse=True, return_counts=True)
    weights: Tensor = 1 / counts[classes]
    return weights / weights.mean()


def _train(objective: Objective, states: Tensor, targets: Tensor, seed: int) -> Iterator[nn.Module]:
    torch.manual_seed(seed)
    head = objective.new_head(states, targets)
    optimizer, weights = objective.optimizer(head), inverse_frequency(targets)
    for step in range(1, _STEPS + 1):
        # Drawing by weight has the weighted loss as its expectation, with less noise from rare grades.
        rows = torch.multinomial(weights, min(_BATCH, 2 * len(states)), replacement=True)
        optimizer.zero_grad()
        objective.loss(head.train()(states[rows]), targets[rows]).mean().backward()
        optimizer.step()
        if step % _STEPS_BETWEEN_LOOKS == 0:
            yield head.eval()
