"""Trains a model, calibrates it on what was held out, and saves it with its scores and its card."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cefrflow.annotators.scales import BAND_SCALE, LEVEL_SCALE, Grades, Scale
from cefrflow.checkpoints import CALIBRATION_FILE
from cefrflow.config.settings import Columns
from cefrflow.errors import ConfigError, InputError
from cefrflow.training import evaluation, seen_texts
from cefrflow.training.conformal import FEWEST_LABELS, fit_calibration
from cefrflow.training.examples import Examples, Origin, read_examples
from cefrflow.training.metrics import Trial
from cefrflow.training.options import KINDS, Options
from cefrflow.training.splits import FOLDS, cross, folds_of
from cefrflow.training.task import HeldOut, Progress, Task, silently

_FEWEST_TEXTS = 10


@dataclass(frozen=True)
class Trained:
    folder: Path
    examples: int
    skipped: int
    evaluation: evaluation.Evaluation  # empty if no label was drawn at random


def train(
    kind: str,
    origins: Sequence[Origin],
    folder: Path | None = None,
    options: Options | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    progress: Progress = silently,
    labels: Mapping[str, str] | None = None,
) -> Trained:
    options, columns = options or Options(), columns or Columns()
    trainer, scale = _trainer(kind, options), BAND_SCALE if kind == "band" else LEVEL_SCALE
    folder = folder or timestamped(Path("models"), kind)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists already. Name a new folder, or delete that one.")
    examples = (
        trainer.read_vectors(origins, columns, labels)
        if kind == "probe"
        else read_examples(origins, columns, scale, encoding, labels)
    )
    if len(set(examples.texts) or examples.truth) < _FEWEST_TEXTS or len(set(examples.truth)) < 2:
        raise InputError(
            f"Training needs at least {_FEWEST_TEXTS} different texts and two different grades. "
            f"{len(examples.truth)} rows have a text and a {scale.noun}, and {examples.skipped} do not."
        )
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a pipeline never sees half a model.
    with TemporaryDirectory(dir=folder.absolute().parent, prefix=".training-") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        held = trainer.train(Task(examples, options, draft, progress))
        scores = _calibrate_and_score(kind, scale, examples, held, draft) if len(held.rows) else {}
        seen_texts.record(draft, examples.texts)
        _write_card(draft, kind=kind, held=held, scores=scores, trained_on=len(examples.truth), seed=options.seed)
        for weights in draft.glob("*.safetensors"):  # saved for their owner alone, whatever the umask
            shutil.copymode(draft / "README.md", weights)
        draft.replace(folder.absolute())
    return Trained(folder, len(examples.truth), examples.skipped, scores)


def timestamped(parent: Path, kind: str) -> Path:
    return parent / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"


def _trainer(kind: str, options: Options) -> ModuleType:
    if kind not in KINDS:
        raise ConfigError(f"{kind} cannot be trained. These can: {', '.join(KINDS)}.")
    trainer = import_module(f"cefrflow.training.{kind}")
    given = set(options.model_dump(exclude_defaults=True)) - {"seed", "device", "precision"}
    if stray := given - trainer.OPTIONS:
        raise ConfigError(f"{min(stray)} does not apply to {kind}.")
    if options.frozen and (stray := given & {"blocks", "epochs", "learning_rate"}):
        raise ConfigError(f"{min(stray)} is for tuning, so it does not go with frozen.")
    if options.recipe and options.recipe not in trainer.RECIPES:
        raise ConfigError(f"The recipes for {kind} are {', '.join(trainer.RECIPES)}.")
    return trainer


def _calibrate_and_score(
    kind: str, scale: Scale, examples: Examples, held: HeldOut, folder: Path
) -> evaluation.Evaluation:
    truth, groups = examples.truth[held.rows], examples.groups[held.rows]
    calibrated = len(truth) >= FEWEST_LABELS and len(set(groups)) >= FOLDS
    grades = scale.grades(held.raw, None)
    if calibrated:
        fit_calibration(kind, scale, held.raw, truth).write(folder / CALIBRATION_FILE)
        # Scored on its own labels, a calibration would cover 90% by construction.
        for seen, unseen in cross(folds_of(groups, truth, seed=1)):
            part = scale.grades(held.raw[unseen], fit_calibration(kind, scale, held.raw[seen], truth[seen]))
            for field in fields(Grades):
                getattr(grades, field.name)[unseen] = getattr(part, field.name)
    trial, lengths = Trial(scale, grades, truth), examples.lengths
    scores = evaluation.summarise(trial, groups, None if lengths is None else np.asarray(lengths)[held.rows])
    scores |= {"kind": kind, "calibrated": calibrated} | held.details
    config = folder / "config.json"
    evaluation.save(scores, trial, folder / "evaluation", json.loads(config.read_bytes()) if config.exists() else {})
    return scores


def _write_card(folder: Path, *, held: HeldOut, scores: evaluation.Evaluation, **facts: object) -> None:
    templates = Environment(loader=PackageLoader(__package__, ""), undefined=StrictUndefined, trim_blocks=True)
    card = templates.get_template("card.md.j2").render(
        method=held.method,
        base=held.base,
        evaluation=scores,
        tables=evaluation.tables(scores, per_level_intervals=True) if scores else [],
        plots=sorted(plot.stem for plot in folder.glob("evaluation/*.png")),
        **facts,
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
