"""Trains a `prototype` grader, and saves it in one folder with its encoder."""

import json

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from cefrflow.annotators.prototype.answers import combined_logits
from cefrflow.annotators.prototype.heads import Head, OrdinalHead, PublishedHead, line_across
from cefrflow.annotators.prototype.model import FORMAT_VERSION
from cefrflow.annotators.prototype.sentences import Sentences
from cefrflow.annotators.prototype.settings import MAX_TOKENS, MODEL_TYPE
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.errors import ConfigError
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Places
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.training.boundaries import with_offsets
from cefrflow.training.conformal import fit_temperature
from cefrflow.training.splits import folds_of
from cefrflow.training.task import HeldOut, Task, Trainer, loading
from cefrflow.training.trials import run_trials, sample_of
from cefrflow.training.tuning import Schedule, Tuner

_DEFAULT_BASE = "KB/bert-base-swedish-cased"
_LEARNING_RATE = 5e-5
_BATCH = 16
# Enough to choose a layer, and to place a head that tuning will go on to fit.
_SAMPLE = 2000


def train(task: Task) -> HeldOut:
    examples, training = task.examples, _Training(task)
    rows, raw, head = training.trials()
    if training.may_stay_frozen and len(rows):
        # On a few hundred texts, tuning does harm about as often as good.
        frozen = training.untuned_misses[rows]
        if np.square(frozen).sum() < np.square(_scores(raw) - examples.targets[rows]).sum():
            training.freeze()
            rows, raw, head = training.trials()
    offsets = np.zeros(len(LEVELS))
    if isinstance(head, OrdinalHead):
        offsets, raw = with_offsets(raw, examples.truth[rows], examples.truth, training.folds[rows])
    temperature = fit_temperature(LEVEL_SCALE, raw, examples.truth[rows])
    training.save(head, offsets / temperature, head.temperature / temperature)
    raw, is_combined = raw / temperature, training.sentences.counts[rows] > 1
    order = np.flatnonzero(is_combined)[np.argsort(rows[is_combined])]
    raw[order] = training.combined(rows[order], offsets, temperature)
    return HeldOut(
        rows, raw, training.describe(head), loading("prototype"), training.base_name, is_combined=is_combined
    )


def _scores(logits: Numbers) -> Numbers:
    """Where on the line an ordinal head put each text: the top of the parabola through its logits."""
    curve, slope, _ = np.polyfit(range(len(LEVELS)), logits.T, 2)
    return np.asarray(-slope / (2 * curve))


class _Training:
    def __init__(self, task: Task) -> None:
        self.task, examples, options = task, task.examples, task.options
        self.folds = folds_of(examples.groups, examples.truth, options.seed)
        self.epochs = options.epochs or (2 if len(examples.texts) > 2000 else 3)
        base = Checkpoint.locate(options.base or _DEFAULT_BASE)
        self.base_name = base.public_name
        torch.manual_seed(options.seed)  # an encoder saved without its pooler gets a random one
        # The weights stay in float32, where a small step is not rounded away. Products may still run in bf16.
        self.engine = Engine(
            Recipe(checkpoint=base, max_tokens=MAX_TOKENS, is_tuned=True), Hardware.choose(options.device, "fp32")
        )
        self.hardware = Hardware.choose(options.device, options.precision)
        self.sentences = Sentences(examples.texts, self.engine.tokenizer)
        self._held_out = np.zeros((len(self.sentences.ids), len(LEVELS)))
        self.engine.backbone.layer = self._choose_layer()
        blocks = 0 if options.frozen else options.blocks or self.engine.backbone.layer
        self.tuner = Tuner(self.engine, self.sentences.ids, blocks, self.hardware)
        self.tuner.keep_lower_states(self.task.progress)
        self.tuned = [parameter for block in self.tuner.blocks for parameter in block.parameters()]
        self.pretrained = [parameter.detach().to("cpu", copy=True) for parameter in self.tuned]

    @property
    def may_stay_frozen(self) -> bool:
        """Whether the choice is ours, and every text has been read untuned."""
        options, is_all_read = self.task.options, len(self.sample) == len(self.folds)
        is_asked = options.frozen or options.blocks or options.epochs or options.learning_rate
        return is_all_read and not is_asked and options.recipe != "published"

    def trials(self) -> tuple[Places, Numbers, Head]:
        return run_trials(self.task, self.folds, self.fit, self.logits, is_cheap=not self.tuned or self.tuner.is_cheap)

    def freeze(self) -> None:
        self._restore()
        self.tuned, self.pretrained = [], []

    def _restore(self) -> None:
        for parameter, pretrained in zip(self.tuned, self.pretrained, strict=True):
            parameter.data.copy_(pretrained)

    def fit(self, rows: Places, stage: str) -> Head:
        """From the pretrained weights, which it leaves tuned."""
        examples, options = self.task.examples, self.task.options
        self._restore()
        sample = rows[np.isin(rows, self.sample)]
        head = (PublishedHead if options.recipe == "published" else OrdinalHead)(
            examples, self.folds, options.prototypes or 3
        )
        head.place(self._untuned_rows[np.searchsorted(self.sample, sample)], sample)
        if self.tuned:
            groups = [{"params": self.tuned, "lr": options.learning_rate or _LEARNING_RATE}, *head.groups()]
            schedule = Schedule(self.epochs, _BATCH, options.seed)
            taught, row_of = self.sentences.of(rows), torch.from_numpy(self.sentences.row_of)
            advance = self.task.progress(stage, self.epochs * len(taught))
            self.tuner.train(taught, lambda states, own: head.loss(states, row_of[own]), groups, schedule, advance)
            head.settle(lambda: self.sentences.by_row(self.tuner.pooled(self.sentences.of(sample)), sample), sample)
        return head

    def logits(self, head: Head, rows: Places) -> Tensor:
        own = self.sentences.of(rows)
        states = self.tuner.pooled(own) if self.tuned else self._untuned[own]
        self._held_out[own] = head.logits(states).detach().numpy()
        return head.logits(self.sentences.by_row(states, rows))

    def combined(self, rows: Places, offsets: Numbers, temperature: float) -> Numbers:
        """What the saved model would give those held-out rows, which have several sentences."""
        own = self.sentences.of(rows)
        return combined_logits(
            (self._held_out[own] + offsets) / temperature, np.ones(len(own)), self.sentences.whose(rows)
        )

    def describe(self, head: Head) -> str:
        tuning = f"{len(self.tuner.blocks)} blocks were fine-tuned for {self.epochs} epochs"
        return (
            f"{head.method} It pools layer {self.engine.backbone.layer}; {tuning if self.tuned else 'none was tuned'}."
        )

    def save(self, head: Head, offsets: np.ndarray, temperature: float) -> None:
        encoder, folder = self.engine.backbone.whole, self.task.folder
        tensors = {f"encoder.{name}": tensor.to("cpu", copy=True) for name, tensor in encoder.state_dict().items()}
        save_file(tensors | {"prototypes": head.prototypes.detach().contiguous()}, folder / "model.safetensors")
        self.engine.tokenizer.save(folder)
        config = {
            "cefrflow_format": FORMAT_VERSION,
            "model_type": MODEL_TYPE,
            "encoder_name": self.base_name,
            "num_labels": len(LEVELS),
            "prototypes_per_class": head.prototypes.shape[1],
            "temperature": temperature,
            "level_offsets": offsets.tolist(),
            "layer_index": self.engine.backbone.layer,
            "hidden_size": self.engine.width,
            "aggregation": "mean_prototype",
            "prototype_order": "by_level",
            "encoder_config": encoder.config.to_diff_dict(),
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2))

    def _choose_layer(self) -> int:
        """From a third of the way up, the one whose untuned states predict the labels best."""
        examples, options, depth = self.task.examples, self.task.options, self.engine.backbone.depth
        if options.layer is not None and not 0 < abs(options.layer) <= depth:
            raise ConfigError(f"layer is {options.layer}, but this model's layers are 1 to {depth}.")
        if options.layer is not None or options.recipe == "published" or not self.engine.backbone.blocks:
            layers = [max(1, (options.layer or -2) % (depth + 1))]
        else:
            layers = list(range(max(1, round(depth / 3)), max(depth, 2)))
        self.sample = sample_of(self.task, _SAMPLE)
        reader = Tuner(self.engine, self.sentences.ids, 0, self.hardware)
        read = self.sentences.of(self.sample)
        by_layer = reader.layers(read, layers, self.task.progress("Reading the texts", len(read)))
        by_row = [self.sentences.by_row(states, self.sample) for states in by_layer]
        lines = [line_across(states, examples.targets[self.sample], self.folds[self.sample])[1] for states in by_row]
        best = int(np.argmin([line.error for line in lines]))
        self._untuned, self._untuned_rows, self.untuned_misses = (
            by_layer[best].clone(),
            by_row[best],
            lines[best].misses,
        )
        return layers[best]


TRAINER = Trainer(
    train,
    LEVEL_SCALE,
    {"base", "frozen", "recipe", "layer", "blocks", "epochs", "learning_rate", "prototypes", "by"},
    ("ordinal", "published"),
)
