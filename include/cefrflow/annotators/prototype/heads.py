"""Two ways to find prototypes. Both end as the same head: cosines, times a temperature."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from cefrflow.annotators.prototype.model import similarities
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.examples import Examples
from cefrflow.training.ridge import Line, fit_line

_STEPS_ALONE = 200


class Head(ABC):
    method: str
    prototypes: Tensor  # levels x k x width

    def __init__(self, examples: Examples, folds: Places, per_level: int) -> None:
        self._examples, self._folds, self._per_level = examples, folds, per_level

    @property
    @abstractmethod
    def temperature(self) -> float: ...

    @abstractmethod
    def place(self, states: Tensor, rows: Places) -> None:
        """Fits the head alone."""

    @abstractmethod
    def loss(self, states: Tensor, rows: Tensor) -> Tensor: ...

    def groups(self) -> list[dict[str, Any]]:
        """What is trained along with the encoder."""
        return []

    def settle(self, tuned_states: Callable[[], Tensor], rows: Places) -> None:  # noqa: B027 - optional
        """Called once the encoder is tuned."""

    def logits(self, states: Tensor) -> Tensor:
        return self.temperature * similarities(states, self.prototypes)


def line_across(states: Tensor, targets: Numbers, folds: Places) -> tuple[Tensor, Line]:
    """The typical state, and the line of difficulty at right angles to it, which is all that a cosine can see."""
    unit = normalize(states, dim=-1)
    typical = unit.mean(0)
    along = normalize(typical, dim=0)
    return typical, fit_line((unit - torch.outer(unit @ along, along)).numpy(), targets, folds)


class OrdinalHead(Head):
    method = (
        "Ridge regression found the direction in which sentences get harder. A level's prototypes are the typical "
        "sentence, moved that way until it scores as that level."
    )

    def __init__(self, examples: Examples, folds: Places, per_level: int) -> None:
        super().__init__(examples, folds, per_level)
        self._targets = torch.tensor(examples.targets).float()

    @property
    def temperature(self) -> float:
        """Makes a logit minus half the squared distance between the score and the level, as near as a cosine can."""
        return float(self._typical.norm() * self._weight.square().sum())

    def place(self, states: Tensor, rows: Places) -> None:
        self._typical, line = line_across(states, self._examples.targets[rows], self._folds[rows])
        self._weight, self._bias = torch.tensor(line.weight).float(), line.bias
        within = (torch.arange(self._per_level) + 0.5) / self._per_level - 0.5
        moves = torch.arange(len(LEVELS))[:, None] + within - line.bias
        self.prototypes = self._typical + moves[..., None] * self._weight / self._weight.square().sum().clamp(min=1e-9)

    def loss(self, states: Tensor, rows: Tensor) -> Tensor:
        return (normalize(states, dim=-1) @ self._weight + self._bias - self._targets[rows]).square()

    def settle(self, tuned_states: Callable[[], Tensor], rows: Places) -> None:
        self.place(tuned_states(), rows)


class PublishedHead(Head):
    method = (
        "Prototypes started from the levels' means, orthogonalised, and were trained with their temperature on "
        "class-weighted cross-entropy."
    )

    def __init__(self, examples: Examples, folds: Places, per_level: int) -> None:
        super().__init__(examples, folds, per_level)
        levels = np.arange(len(LEVELS))
        allowed = torch.tensor((examples.lows[:, None] <= levels) & (levels <= examples.truth[:, None])).float()
        self._wanted = allowed / allowed.sum(1, keepdim=True)
        counts = self._wanted.sum(0)
        self._class_weights = counts.sum() / counts.count_nonzero() / counts.clamp(min=1)
        self._log_temperature = torch.tensor(math.log(10.0), requires_grad=True)

    @property
    def temperature(self) -> float:
        return float(self._log_temperature.detach().exp())

    def place(self, states: Tensor, rows: Places) -> None:
        unit, wanted = normalize(states, dim=-1), self._wanted[rows]
        # A level with no example starts opposite all the texts.
        means = torch.where(wanted.any(0)[:, None], normalize(wanted.T @ unit, dim=-1), -unit.mean(0))
        noise = 0.001 * torch.randn(len(LEVELS) * self._per_level, unit.shape[1])
        left, _, right = torch.linalg.svd(means.repeat_interleave(self._per_level, 0) + noise, full_matrices=False)
        self.prototypes = (left @ right).unflatten(0, (len(LEVELS), -1)).requires_grad_()  # the nearest orthogonal set
        optimizer = torch.optim.AdamW(self.groups())
        for _ in range(_STEPS_ALONE):
            optimizer.zero_grad()
            self.loss(states, torch.from_numpy(rows)).mean().backward()
            optimizer.step()

    def loss(self, states: Tensor, rows: Tensor) -> Tensor:
        logits = self._log_temperature.exp() * similarities(states, self.prototypes)
        return cross_entropy(logits, self._wanted[rows], self._class_weights, reduction="none")

    def groups(self) -> list[dict[str, Any]]:
        rates = ((self.prototypes, 0.001), (self._log_temperature, 0.005))
        return [{"params": [parameter], "lr": rate, "weight_decay": 0} for parameter, rate in rates]
