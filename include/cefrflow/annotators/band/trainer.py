"""Trains a `band` grader, LoRA and head together, and saves it in the published format."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from cefrflow.annotators.band.head import ScaledHead, beta_nll
from cefrflow.annotators.band.model import FORMAT_VERSION, HEAD_FILE, band_prompt, band_recipe, mu_and_sigma
from cefrflow.annotators.band.settings import MAX_TOKENS
from cefrflow.engine.engine import Engine
from cefrflow.engine.self_check import load_proven
from cefrflow.grading.scales import BAND_SCALE, Places
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.training.conformal import fit_temperature
from cefrflow.training.splits import folds_of
from cefrflow.training.task import HeldOut, Task, Trainer, loading
from cefrflow.training.trials import run_trials, sample_of
from cefrflow.training.tuning import Schedule, Tuner

_DEFAULT_BASE = "Qwen/Qwen3-Embedding-8B"
_INSTRUCT = "Assess this IELTS writing answer and give its overall band."
_RANK = 16
_LEARNING_RATE = 2e-4
# The head starts out fitted, so it learns more slowly than the adapter.
_HEAD_PACE = 0.1
_EPOCHS = 2
_BATCH = 16
# Enough to place a head that tuning will go on to fit.
_SAMPLE = 4000


def train(task: Task) -> HeldOut:
    examples, training = task.examples, _Training(task)
    rows, raw, head = run_trials(task, training.folds, training.fit, training.raw, is_cheap=training.tuner.is_cheap)
    temperature = fit_temperature(BAND_SCALE, raw, examples.truth[rows])
    training.save(head, temperature)
    return HeldOut(
        rows,
        raw * [1, temperature],
        training.describe(),
        loading("band", "texts, questions"),
        training.base.public_name,
    )


class _Training:
    def __init__(self, task: Task) -> None:
        self.task, examples, options = task, task.examples, task.options
        self.folds = folds_of(examples.groups, examples.truth, options.seed)
        self.bands = torch.tensor(BAND_SCALE.step * examples.targets).float()
        self.base = Checkpoint.locate(options.base or _DEFAULT_BASE)
        recipe = replace(band_recipe(self.base, MAX_TOKENS), is_tuned=True)
        self.engine = load_proven(lambda hardware: Engine(recipe, hardware), options.device, options.precision)
        prompts = [band_prompt(_INSTRUCT, *pair) for pair in zip(examples.questions, examples.texts, strict=True)]
        # On a CPU, each further block adds about a tenth of a whole pass to every epoch of every fold.
        usual = self.engine.backbone.depth if self.engine.hardware.device.type == "cuda" else 1
        blocks = 0 if options.frozen else options.blocks or usual
        self.tuner = Tuner(self.engine, self.engine.tokenizer.encode(prompts)[0], blocks, self.engine.hardware)
        self.tuner.keep_lower_states(task.progress)
        self.sample = sample_of(task, _SAMPLE)
        self.untuned = self.tuner.pooled(self.sample, task.progress("Reading the texts", len(self.sample)))
        self._attach_adapter()

    def fit(self, rows: Places, stage: str) -> ScaledHead:
        """From an adapter that changes nothing, which it leaves tuned."""
        options, is_published = self.task.options, self.task.options.recipe == "published"
        torch.manual_seed(options.seed)
        for parameter, fresh in zip(self.lora, self.fresh, strict=True):
            parameter.data.copy_(fresh)
        sample = rows[np.isin(rows, self.sample)]
        head = ScaledHead(self.untuned[np.searchsorted(self.sample, sample)], self.bands[sample], self.folds[sample])
        if options.frozen:
            return head.eval()
        truth = self.task.examples.truth
        counts = np.bincount(truth[rows], minlength=truth.max() + 1).clip(1)
        weights = 1 / counts[truth] if is_published else np.ones(len(truth))
        weighted = torch.tensor(weights / weights[rows].mean()).float()

        def loss(states: Tensor, rows: Tensor) -> Tensor:
            return weighted[rows] * beta_nll(head(states), self.bands[rows])

        rate, epochs = options.learning_rate or _LEARNING_RATE, options.epochs or _EPOCHS
        groups = [{"params": self.lora, "lr": rate}, {"params": list(head.parameters()), "lr": rate * _HEAD_PACE}]
        advance = self.task.progress(stage, epochs * len(rows))
        self.tuner.train(rows, loss, groups, Schedule(epochs, _BATCH, options.seed), advance)
        return head.eval()

    def raw(self, head: ScaledHead, rows: Places) -> Tensor:
        states = self.untuned[rows] if self.task.options.frozen else self.tuner.pooled(rows)
        return torch.stack(mu_and_sigma(head(states)), dim=1)

    def describe(self) -> str:
        start = "A two-layer head on the last token's state started as a ridge regression."
        if self.task.options.frozen:
            return f"{start} Nothing was tuned, so the adapter is all zeros."
        tuned = f"the top {len(self.tuner.blocks)} of {self.engine.backbone.depth} blocks"
        weighted = " with inverse-frequency weights" if self.task.options.recipe == "published" else ""
        return f"{start} It was trained with a LoRA on {tuned}, on beta-NLL{weighted}."

    def save(self, head: ScaledHead, temperature: float) -> None:
        folder = self.task.folder
        np.savez(folder / HEAD_FILE, **head.for_raw_states())  # type: ignore[arg-type]
        meta = {"cefrflow_format": FORMAT_VERSION, "instruct": _INSTRUCT, "temperature": temperature}
        (folder / "meta.json").write_text(json.dumps(meta, indent=2))
        tensors = get_peft_model_state_dict(self.adapted, save_embedding_layers=False)
        save_file({name: tensor.cpu() for name, tensor in tensors.items()}, folder / "adapter_model.safetensors")
        config = self.adapted.peft_config["default"]
        config.base_model_name_or_path, config.revision = self.base.name, self.base.revision
        config.inference_mode = True
        config.target_modules = sorted(config.target_modules)  # a set's order would change the fingerprint
        config.save_pretrained(str(folder))

    def _attach_adapter(self) -> None:
        """To every linear layer of the tuned blocks. A frozen model gets one too, as the format needs."""
        model, blocks = self.engine.backbone.model, self.tuner.blocks or list(self.engine.backbone.blocks or ())[-1:]
        inside = {module for block in blocks or [model] for module in block.modules()}
        linear = [
            name
            for name, module in model.named_modules()
            if module in inside and isinstance(module, nn.Linear | Conv1D)
        ]
        torch.manual_seed(self.task.options.seed)
        config = LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=linear, task_type="FEATURE_EXTRACTION")
        self.adapted: Any = get_peft_model(model, config).eval()
        self.lora = [parameter for parameter in self.adapted.parameters() if parameter.requires_grad]
        self.fresh = [parameter.detach().clone() for parameter in self.lora]


TRAINER = Trainer(
    train, BAND_SCALE, {"base", "frozen", "recipe", "blocks", "epochs", "learning_rate"}, ("ordinal", "published")
)
