"""Logits for each token, in the place of a pooled state."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Tagger:
    """A text's logits are one row of `longest` x labels, filled with zeros. So the engine can treat it as a vector."""

    head: nn.Linear
    longest: int

    def of_texts(self, states: Tensor, starts: Tensor) -> Tensor:
        """`states` are those of one text after another."""
        logits = self.head(states.float()).float()
        places = starts[:, None] + torch.arange(self.longest, device=starts.device)
        ends = nn.functional.pad(starts[1:], (0, 1), value=len(states))
        return torch.where((places < ends[:, None])[..., None], logits[places.clamp(max=len(states) - 1)], 0).flatten(1)

    def of_text(self, states: Tensor) -> Tensor:
        return nn.functional.pad(self.head(states), (0, 0, 0, self.longest - len(states))).flatten()
