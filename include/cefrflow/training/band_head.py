"""The band head while it is trained. It starts as a ridge regression, which a random start never catches up with."""

import math

import torch
from torch import Tensor, nn

from cefrflow.annotators.band_model import band_head, mu_and_sigma
from cefrflow.annotators.scales import Numbers, Places
from cefrflow.training.ridge import fit_line

_BETA = 0.5
# Rounding to half bands leaves this much variance, however good the model.
_LEAST_VARIANCE = 0.5**2 / 12


def beta_nll(output: Tensor, bands: Tensor) -> Tensor:
    mu, sigma = mu_and_sigma(output)
    return sigma.detach() ** (2 * _BETA) * (sigma.log() + 0.5 * ((bands - mu) / sigma) ** 2)


class ScaledHead(nn.Module):
    """The published head, on standardised states."""

    def __init__(self, states: Tensor, bands: Tensor, folds: Places) -> None:
        super().__init__()
        self.mean = states.mean(0)
        # The floor keeps a dimension that barely varies from magnifying bf16's rounding.
        self.spread = states.std(0).clamp(min=0.1 * float(states.square().mean().sqrt()))
        self.layers = band_head(states.shape[1])
        self.layers[2] = nn.Identity()  # dropout would cut the line that the first two units carry
        line = fit_line(((states - self.mean) / self.spread).numpy(), bands.numpy(), folds)
        first, last = self.layers.get_submodule("0"), self.layers.get_submodule("3")
        assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
        with torch.no_grad():
            # GELU(x) - GELU(-x) is x.
            signs = torch.tensor([1.0, -1.0])
            first.weight[:2], first.bias[:2] = torch.outer(signs, torch.tensor(line.weight).float()), 0
            last.weight.zero_()
            last.weight[0, :2] = signs
            last.bias.copy_(torch.tensor([line.bias, math.log(line.error + _LEAST_VARIANCE)]))

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = self.layers((states - self.mean) / self.spread)
        return output

    def for_raw_states(self) -> dict[str, Numbers]:
        """Under the published names, with the scaling folded into the first layer."""
        weights = self.layers.state_dict()
        weights["0.weight"] = weights["0.weight"] / self.spread
        weights["0.bias"] = weights["0.bias"] - weights["0.weight"] @ self.mean
        return {name.replace(".", "_"): tensor.numpy() for name, tensor in weights.items()}
