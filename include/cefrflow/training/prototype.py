"""Fits prototypes on a frozen encoder."""

import json
import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from cefrflow.annotators.prototype import MAX_TOKENS, MODEL_TYPE
from cefrflow.annotators.prototype_model import FORMAT_VERSION, similarities
from cefrflow.checkpoints import Checkpoint
from cefrflow.engine.engine import Engine, Recipe
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.self_check import load_proven
from cefrflow.engine.weights import load_weights, read_config
from cefrflow.levels import LEVELS, parse_level
from cefrflow.training.examples import Examples
from cefrflow.training.fitting import Objective, Progress, fit, frozen_states, inverse_frequency

DEFAULT_BASE = "KB/bert-base-swedish-cased"
_PER_LEVEL = 3
_LAYER = -2
_SCALES = torch.logspace(-1.5, 1, 51)


def target_of(label: str) -> float | None:
    level = parse_level(label)
    return LEVELS.index(level) if level else None


class _Head(nn.Module):
    def __init__(self, states: Tensor, levels: Tensor) -> None:
        super().__init__()
        unit = normalize(states, dim=-1)
        # A level with no example starts opposite all the texts.
        means = torch.stack(
            [unit[levels == level].mean(0) if level in levels else -unit.mean(0) for level in range(len(LEVELS))]
        )
        noisy = means.repeat_interleave(_PER_LEVEL, 0) + 0.001 * torch.randn(len(LEVELS) * _PER_LEVEL, unit.shape[1])
        left, _, right = torch.linalg.svd(noisy, full_matrices=False)
        self.prototypes = nn.Parameter(
            (left @ right).unflatten(0, (len(LEVELS), _PER_LEVEL))
        )  # the nearest orthogonal set
        self.log_temperature = nn.Parameter(torch.tensor(math.log(10.0)))

    def forward(self, states: Tensor) -> Tensor:
        return self.log_temperature.exp() * similarities(states, self.prototypes)


def _best_scale(logits: Tensor, levels: Tensor) -> tuple[float, float]:
    """The least class-weighted loss that any temperature gives, and the factor that gives it."""
    weights = inverse_frequency(levels)
    return min(
        (float((weights * cross_entropy(scale * logits, levels, reduction="none")).mean()), float(scale))
        for scale in _SCALES
    )


def _optimizer(head: nn.Module) -> torch.optim.Optimizer:
    rates = {"prototypes": 0.002, "log_temperature": 0.01}
    groups = [{"params": head.get_parameter(name), "lr": rate} for name, rate in rates.items()]
    return torch.optim.AdamW(groups, weight_decay=0)


_OBJECTIVE = Objective(
    new_head=_Head,
    optimizer=_optimizer,
    loss=lambda logits, levels: cross_entropy(logits, levels, reduction="none"),
    held_out_error=lambda logits, levels: _best_scale(logits, levels)[0],
)


def train(examples: Examples, base: Checkpoint, folder: Path, seed: int, on_progress: Progress) -> dict[str, float]:
    recipe = Recipe(checkpoint=base, layer=_LAYER, max_tokens=MAX_TOKENS)
    engine = load_proven(lambda hardware: Engine(recipe, hardware))
    levels = torch.tensor(examples.targets).long()
    head, unseen = fit(_OBJECTIVE, frozen_states(engine, examples.texts, on_progress), levels, examples.texts, seed)
    temperature = float(head.get_parameter("log_temperature").exp()) * _best_scale(unseen, levels)[1]

    # Loaded afresh: the engine's copy has lost its last blocks, and may be in bf16.
    encoder = load_weights(base, read_config(base), Hardware.choose("cpu", "fp32"))
    tensors = {f"encoder.{name}": tensor.clone() for name, tensor in encoder.state_dict().items()}
    save_file(tensors | {"prototypes": head.get_parameter("prototypes").contiguous()}, folder / "model.safetensors")
    engine.tokenizer.save(folder)
    config = {
        "cefrflow_format": FORMAT_VERSION,
        "model_type": MODEL_TYPE,
        "encoder_name": base.name if base.revision else Path(base.name).name,
        "num_labels": len(LEVELS),
        "prototypes_per_class": _PER_LEVEL,
        "temperature": temperature,
        "layer_index": _LAYER,
        "hidden_size": engine.width,
        "aggregation": "mean_prototype",
        "prototype_order": "by_level",
        "encoder_config": encoder.config.to_diff_dict(),
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    miss = (unseen.argmax(1) - levels).abs()
    return {"accuracy": float((miss == 0).float().mean()), "within one level": float((miss <= 1).float().mean())}
