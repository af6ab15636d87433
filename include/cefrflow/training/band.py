"""Fits the band head on a frozen causal model."""

import json
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import Tensor, nn

from cefrflow.annotators.band import MAX_TOKENS, nearest_band
from cefrflow.annotators.band_model import FORMAT_VERSION, HEAD_FILE, band_head, band_prompt, band_recipe, mu_and_sigma
from cefrflow.checkpoints import Checkpoint
from cefrflow.engine.engine import Engine
from cefrflow.engine.self_check import load_proven
from cefrflow.engine.weights import skeleton
from cefrflow.levels import parse_band
from cefrflow.training.examples import Examples
from cefrflow.training.fitting import Objective, Progress, fit, frozen_states

DEFAULT_BASE = "Qwen/Qwen3-Embedding-8B"
_INSTRUCT = "Assess this IELTS writing answer and give its overall band."
_BETA = 0.5
target_of = parse_band


def _new_head(states: Tensor, bands: Tensor) -> nn.Module:
    """Starts out predicting the mean band and the bands' own spread."""
    head = band_head(states.shape[1])
    with torch.no_grad():
        head.get_parameter("3.weight").zero_()
        head.get_parameter("3.bias").copy_(torch.stack([bands.mean(), (bands.var() + 0.01).log()]))
    return head


def _beta_nll(output: Tensor, bands: Tensor) -> Tensor:
    mu, sigma = mu_and_sigma(output)
    return sigma.detach() ** (2 * _BETA) * (sigma.log() + 0.5 * ((bands - mu) / sigma) ** 2)


_OBJECTIVE = Objective(
    new_head=_new_head,
    optimizer=lambda head: torch.optim.AdamW(head.parameters(), lr=2e-4),
    loss=_beta_nll,
    held_out_error=lambda output, bands: float((output[:, 0] - bands).abs().mean()),
)


def train(examples: Examples, base: Checkpoint, folder: Path, seed: int, on_progress: Progress) -> dict[str, float]:
    engine = load_proven(lambda hardware: Engine(band_recipe(base, MAX_TOKENS), hardware))
    prompts = [band_prompt(_INSTRUCT, *pair) for pair in zip(examples.questions, examples.texts, strict=True)]
    states, bands = frozen_states(engine, prompts, on_progress), torch.tensor(examples.targets)
    # The floor keeps a dimension that barely varies from magnifying bf16's rounding.
    mean, spread = states.mean(0), states.std(0).clamp(min=0.1 * float(states.square().mean().sqrt()))
    head, unseen = fit(_OBJECTIVE, (states - mean) / spread, bands, examples.texts, seed)
    mu, sigma = mu_and_sigma(unseen)

    # The published head takes raw states, so the scaling is folded into its first layer.
    weights = head.state_dict()
    weights["0.weight"] = weights["0.weight"] / spread
    weights["0.bias"] = weights["0.bias"] - weights["0.weight"] @ mean
    np.savez(folder / HEAD_FILE, **{name.replace(".", "_"): tensor.numpy() for name, tensor in weights.items()})
    temperature = float(((bands - mu) / sigma).square().mean().sqrt())
    meta = {"cefrflow_format": FORMAT_VERSION, "instruct": _INSTRUCT, "temperature": temperature}
    (folder / "meta.json").write_text(json.dumps(meta, indent=2))
    _save_empty_adapter(engine, base, folder)
    miss = np.abs(nearest_band(mu.numpy()) - bands.numpy())
    return {"mean absolute error": float(miss.mean()), "within half a band": float((miss <= 0.5).mean())}


def _save_empty_adapter(engine: Engine, base: Checkpoint, folder: Path) -> None:
    """An adapter of zeros changes nothing, and keeps the folder in the published format."""
    config = LoraConfig(r=1, target_modules="all-linear", task_type="FEATURE_EXTRACTION")
    slots = get_peft_model_state_dict(get_peft_model(skeleton(engine.config), config), save_embedding_layers=False)
    save_file({name: torch.zeros(slot.shape) for name, slot in slots.items()}, folder / "adapter_model.safetensors")
    config.base_model_name_or_path, config.revision = base.name, base.revision
    config.target_modules = sorted(config.target_modules or ())  # a set's order would change the fingerprint
    config.save_pretrained(str(folder))
