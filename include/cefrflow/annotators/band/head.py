"""The band head while it is trained. It starts as a ridge regression, which a random start never catches up with."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from cefrflow.annotators.band.model import band_head, mu_and_sigma
from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.ridge import fit_line

_BETA = 0.5
# Rounding to half bands leaves this much, however good the model.
_LEAST_SIGMA = 0.5 / math.sqrt(12)


def beta_nll(output: Tensor, bands: Tensor) -> Tensor:
    mu, sigma = mu_and_sigma(output)
    return sigma.detach() ** (2 * _BETA) * (sigma.log() + 0.5 * ((bands - mu) / sigma) ** 2)


class ScaledHead(nn.Module):
    """The published head, on states that are centred and multiplied by `scale`."""

    def __init__(self, states: Tensor, bands: Tensor, folds: Places, scale: Numbers) -> None:
        super().__init__()
        self.mean, self.scale = states.mean(0), torch.tensor(scale).float()
        self.layers = band_head(states.shape[1])
        self.layers[2] = nn.Identity()  # dropout would cut the lines that the first four units carry
        scaled = ((states - self.mean) * self.scale).numpy()
        line = fit_line(scaled, bands.numpy(), folds)
        # A second line predicts how far the first will miss, as a share of the usual miss.
        sizes = np.abs(line.misses) + _LEAST_SIGMA
        doubt = fit_line(scaled, sizes / sizes.mean(), folds)
        first, last = self.layers.get_submodule("0"), self.layers.get_submodule("3")
        assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
        with torch.no_grad():
            # GELU(x) - GELU(-x) is x.
            pairs = torch.kron(torch.eye(2), torch.tensor([[1.0, -1.0]]))
            first.weight[:4] = pairs.T @ torch.tensor(np.stack([line.weight, 2 * doubt.weight])).float()
            first.bias[:4] = 0
            last.weight.zero_()
            last.weight[:, :4] = pairs
            last.bias.copy_(torch.tensor([line.bias, math.log(line.error + _LEAST_SIGMA**2)]))

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = self.layers((states - self.mean) * self.scale)
        return output

    def for_raw_states(self) -> dict[str, Numbers]:
        """Under the published names, with the scaling folded into the first layer."""
        weights = self.layers.state_dict()
        weights["0.weight"] = weights["0.weight"] * self.scale
        weights["0.bias"] = weights["0.bias"] - weights["0.weight"] @ self.mean
        return {name.replace(".", "_"): tensor.numpy() for name, tensor in weights.items()}
