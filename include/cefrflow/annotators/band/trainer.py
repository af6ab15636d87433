"""Trains a `band` grader, LoRA and head together, and saves it in the published format."""

import json
from typing import Any, NamedTuple

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from cefrflow.annotators.band.head import ScaledHead, beta_nll
from cefrflow.annotators.band.model import HEAD_FILE, mu_and_sigma
from cefrflow.annotators.band.reading import reading_for
from cefrflow.grading.scales import BAND_SCALE, Places
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.criteria import Criteria
from cefrflow.training.conformal import fit_temperature
from cefrflow.training.criteria import fit_criteria, ratings_of
from cefrflow.training.splits import folds_of
from cefrflow.training.task import HeldOut, Task, Trainer, loading
from cefrflow.training.trials import run_trials, sample_of
from cefrflow.training.tuning import Schedule

_DEFAULT_BASE, _PUBLISHED_BASE = "FacebookAI/roberta-base", "Qwen/Qwen3-Embedding-8B"
_RANK = 16
_LEARNING_RATE = 2e-4
# The head starts out fitted, so it learns more slowly than the adapter.
_HEAD_PACE = 0.1
_EPOCHS = 2
_BATCH = 16
# Enough to place a head that tuning will go on to fit.
_SAMPLE = 4000


class _Fitted(NamedTuple):
    head: ScaledHead
    criteria: Criteria | None


def train(task: Task) -> HeldOut:
    examples, training = task.examples, _Training(task)
    rows, found, fitted = run_trials(
        task, training.folds, training.fit, training.outputs, is_cheap=training.tuner.is_cheap
    )
    raw, rated = np.hsplit(found, [2])
    temperature = fit_temperature(BAND_SCALE, raw, examples.truth[rows])
    training.save(fitted, temperature)
    return HeldOut(
        rows,
        raw * [1, temperature],
        training.describe(),
        loading("band", "texts, questions"),
        training.base.public_name,
        criteria=rated if fitted.criteria else None,
    )


class _Training:
    def __init__(self, task: Task) -> None:
        self.task, examples, options = task, task.examples, task.options
        self.folds = folds_of(examples.groups, examples.truth, options.seed)
        self.bands = torch.tensor(BAND_SCALE.step * examples.targets).float()
        self.base = Checkpoint.locate(
            options.base or (_PUBLISHED_BASE if options.recipe == "published" else _DEFAULT_BASE)
        )
        self.reading = reading_for(self.base, task)
        self.engine, self.tuner = self.reading.engine, self.reading.tuner
        self.tuner.keep_lower_states(task.progress)
        self.sample = sample_of(task, _SAMPLE if self.tuner.blocks else len(self.folds))
        advance = task.progress("Reading the texts", len(self.reading.windows_of(self.sample)))
        self.untuned = self.reading.features(self.sample, advance)
        self._attach_adapter()

    def fit(self, rows: Places, stage: str) -> _Fitted:
        """From an adapter that changes nothing, which it leaves tuned."""
        torch.manual_seed(self.task.options.seed)
        for parameter, fresh in zip(self.lora, self.fresh, strict=True):
            parameter.data.copy_(fresh)
        sample = rows[np.isin(rows, self.sample)]
        untuned = self.untuned[np.searchsorted(self.sample, sample)]
        head = ScaledHead(untuned, self.bands[sample], self.folds[sample], self.reading.scale(untuned))
        if self.tuner.blocks:
            self._tune(head, rows, stage)
        return _Fitted(head.eval(), self._criteria(rows))

    def outputs(self, fitted: _Fitted, rows: Places) -> Tensor:
        """Mu, sigma and the criteria."""
        features = self._features(rows)
        rated = fitted.criteria.scores(features.numpy()).T if fitted.criteria else ()
        return torch.stack([*mu_and_sigma(fitted.head(features)), *(torch.tensor(own).float() for own in rated)], 1)

    def _features(self, rows: Places) -> Tensor:
        return self.reading.features(rows) if self.tuner.blocks else self.untuned[rows]

    def _criteria(self, rows: Places) -> Criteria | None:
        if not (names := self.task.criteria):
            return None
        features, ratings = self._features(rows), ratings_of(self.task.examples, names)[rows]
        return fit_criteria(names, features.numpy(), self.reading.scale(features), ratings, self.folds[rows])

    def _tune(self, head: ScaledHead, rows: Places, stage: str) -> None:
        options, is_published = self.task.options, self.task.options.recipe == "published"
        truth = self.task.examples.truth
        counts = np.bincount(truth[rows], minlength=truth.max() + 1).clip(1)
        weights = 1 / counts[truth] if is_published else np.ones(len(truth))
        weighted = torch.tensor(weights / weights[rows].mean()).float()

        def loss(states: Tensor, windows: Tensor) -> Tensor:
            essays = torch.from_numpy(self.reading.essay_of)[windows]
            return weighted[essays] * beta_nll(head(self.reading.beside_measures(states, essays)), self.bands[essays])

        rate, epochs = options.learning_rate or _LEARNING_RATE, options.epochs or _EPOCHS
        groups = [{"params": self.lora, "lr": rate}, {"params": list(head.parameters()), "lr": rate * _HEAD_PACE}]
        windows = self.reading.windows_of(rows)
        advance = self.task.progress(stage, epochs * len(windows))
        self.tuner.train(windows, loss, groups, Schedule(epochs, _BATCH, options.seed), advance)

    def describe(self) -> str:
        start = f"A two-layer head on {self.reading.pooled} started as a ridge regression."
        if not self.tuner.blocks:
            return f"{start} Nothing was tuned, so the adapter is all zeros."
        tuned = f"the top {len(self.tuner.blocks)} of {self.engine.backbone.depth} blocks"
        weighted = " with inverse-frequency weights" if self.task.options.recipe == "published" else ""
        return f"{start} It was trained with a LoRA on {tuned}, on beta-NLL{weighted}."

    def save(self, fitted: _Fitted, temperature: float) -> None:
        folder = self.task.folder
        np.savez(folder / HEAD_FILE, **fitted.head.for_raw_states())  # type: ignore[arg-type]
        if fitted.criteria:
            fitted.criteria.save(folder)
        meta = self.reading.meta | {"temperature": temperature}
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
    train,
    BAND_SCALE,
    {"base", "frozen", "recipe", "blocks", "epochs", "learning_rate", "criteria", "by"},
    ("ordinal", "published"),
)
