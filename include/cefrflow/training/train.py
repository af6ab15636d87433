"""Trains a model, calibrates it on what was held out, and saves it with its scores and its card."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cefrflow.errors import ConfigError, InputError
from cefrflow.grading.calibration import FEWEST_LABELS
from cefrflow.grading.scales import Places, Scale
from cefrflow.hub.checkpoints import CALIBRATION_FILE
from cefrflow.models.kinds import trainers
from cefrflow.training import evaluation, seen_texts
from cefrflow.training.conformal import fit_calibration, mostly
from cefrflow.training.criteria import criteria_named, require_ratings
from cefrflow.training.examples import Examples, Origin
from cefrflow.training.fairness import group_names
from cefrflow.training.metrics import Trial
from cefrflow.training.options import LabelledLayout, Options
from cefrflow.training.progress import Progress, silently
from cefrflow.training.splits import FOLDS, cross, folds_of
from cefrflow.training.task import HeldOut, Task, Trainer

_FEWEST_TEXTS = 10


@dataclass(frozen=True)
class Trained:
    folder: Path
    examples: int
    skipped: int
    evaluation: evaluation.Evaluation  # empty if no label was drawn at random
    lacks_calibration: bool
    is_grader: bool
    scale: Scale
    taught: Examples
    held_out: Places  # the rows that were scored


def train(
    kind: str,
    origins: Sequence[Origin],
    folder: Path | None = None,
    options: Options | None = None,
    layout: LabelledLayout | None = None,
    progress: Progress = silently,
) -> Trained:
    options = options or Options()
    trainer = _trainer(kind, options)
    scale = trainer.scale
    folder = folder or timestamped(Path("models"), kind)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists already. Name a new folder, or delete that one.")
    criteria = criteria_named(options.criteria)
    also = list(dict.fromkeys([*criteria, *filter(None, [options.by])]))
    examples = trainer.read(origins, layout or LabelledLayout(), scale, kind, also)
    if len(set(examples.texts) or examples.truth) < _FEWEST_TEXTS or len(set(examples.truth)) < 2:
        raise InputError(
            f"Training needs at least {_FEWEST_TEXTS} different texts and two different grades. "
            f"{len(examples.truth)} rows have a text and a {scale.noun}, and {examples.skipped} do not."
        )
    require_ratings(examples, criteria)
    if options.by:
        group_names(options.by, examples.columns[options.by])  # so that a wrong column is refused before the work
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a pipeline never sees half a model.
    with TemporaryDirectory(dir=folder.absolute().parent, prefix=".training-") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        held = trainer.fit(task := Task(examples, options, draft, progress, criteria))
        scores = _calibrate_and_score(kind, scale, task, held) if len(held.rows) else {}
        seen_texts.record(draft, examples.texts)
        facts = {"trained_on": len(examples.truth), "seed": options.seed, "gives_ranges": trainer.gives_ranges}
        _write_card(draft, held, scores, kind=kind, **facts)
        for weights in draft.glob("*.safetensors"):  # saved for their owner alone, whatever the umask
            shutil.copymode(draft / "README.md", weights)
        draft.replace(folder.absolute())
    lacks_calibration = trainer.gives_ranges and not scores.get("calibrated")
    return Trained(
        folder,
        len(examples.truth),
        examples.skipped,
        scores,
        lacks_calibration,
        trainer.gives_ranges,
        scale,
        examples,
        held.rows,
    )


def timestamped(parent: Path, kind: str) -> Path:
    return parent / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"


def _trainer(kind: str, options: Options) -> Trainer:
    if kind not in trainers():
        raise ConfigError(f"{kind} cannot be trained. These can: {', '.join(trainers())}.")
    trainer: Trainer = resolve_name(trainers()[kind])
    given = {each.name for each in fields(options) if getattr(options, each.name) != each.default}
    if stray := given - trainer.options - {"seed", "device", "precision"}:
        raise ConfigError(f"{min(stray)} does not apply to {kind}.")
    if options.frozen and (stray := given & {"blocks", "epochs", "learning_rate"}):
        raise ConfigError(f"{min(stray)} is for tuning, so it does not go with frozen.")
    if options.recipe and options.recipe not in trainer.recipes:
        raise ConfigError(f"The recipes for {kind} are {', '.join(trainer.recipes)}.")
    return trainer


def _calibrate_and_score(kind: str, scale: Scale, task: Task, held: HeldOut) -> evaluation.Evaluation:
    examples, folder = task.examples, task.folder
    truth, groups = examples.truth[held.rows], examples.groups[held.rows]
    is_combined = np.zeros(len(truth), bool) if held.is_combined is None else held.is_combined
    alike = np.flatnonzero(is_combined == mostly(is_combined))
    calibrated = len(alike) >= FEWEST_LABELS and len(set(groups[alike])) >= FOLDS
    grades = scale.grades(held.raw, None)
    details = dict(held.details)
    if calibrated:
        fitted = fit_calibration(kind, scale, held.raw[alike], truth[alike], combined=mostly(is_combined))
        fitted.write(folder / CALIBRATION_FILE)
        details |= {"doubt_predicts": fitted.doubt_predicts}
        # Scored on its own labels, a calibration would cover 90% by construction.
        for seen, unseen in cross(folds_of(groups[alike], truth[alike], seed=1)):
            without = fit_calibration(kind, scale, held.raw[alike[seen]], truth[alike[seen]])
            grades.put(alike[unseen], scale.grades(held.raw[alike[unseen]], without))
    trial = Trial(scale, grades, truth)
    rated = dict(zip(task.criteria, () if held.criteria is None else held.criteria.T, strict=True))
    scores = evaluation.summarise(trial, examples, held.rows, rated, task.options.by)
    scores |= {"kind": kind, "calibrated": calibrated} | details
    config = folder / "config.json"
    evaluation.save(scores, trial, folder / "evaluation", json.loads(config.read_bytes()) if config.exists() else {})
    return scores


def _write_card(folder: Path, held: HeldOut, scores: evaluation.Evaluation, **facts: object) -> None:
    templates = Environment(loader=PackageLoader(__package__, ""), undefined=StrictUndefined, trim_blocks=True)
    card = templates.get_template("card.md.j2").render(
        method=held.method,
        usage=held.usage,
        base=held.base,
        evaluation=scores,
        tables=evaluation.tables(scores, per_level_intervals=True) if scores else [],
        plots=sorted(plot.stem for plot in folder.glob("evaluation/*.png")),
        **facts,
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
