"""`calibrate` and `evaluate`: an existing model on the user's labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cefrflow.errors import ConfigError, InputError
from cefrflow.grading.calibration import ADVISED_LABELS, FEWEST_LABELS, Calibration
from cefrflow.grading.flags import COMBINED
from cefrflow.grading.scales import Grades, Numbers, Places, Scale
from cefrflow.hub.checkpoints import CALIBRATION_FILE
from cefrflow.models.annotator import Annotator, Checkpoints, Raw
from cefrflow.models.criteria import own_criteria
from cefrflow.models.grader import Grader
from cefrflow.models.startup import load_model
from cefrflow.training import evaluation
from cefrflow.training.conformal import fit_calibration, mostly
from cefrflow.training.examples import Examples, Origin, read_examples
from cefrflow.training.fairness import group_names
from cefrflow.training.metrics import Trial
from cefrflow.training.options import LabelledLayout
from cefrflow.training.progress import Progress, silently
from cefrflow.training.seen_texts import were_seen
from cefrflow.training.splits import gist


@dataclass(frozen=True)
class Calibrated:
    path: Path
    is_in_model: bool
    fitted: Calibration
    left_out: dict[str, int]  # by reason
    before: dict[str, float]
    after: dict[str, float]


@dataclass(frozen=True)
class _Graded:
    """The rows that got a grade."""

    rows: Places
    raw: Raw
    is_combined: Numbers
    criteria: dict[str, Numbers]
    calibration: Calibration | None

    @property
    def fitted(self) -> Calibration | None:
        """The calibration, if it is in force for most."""
        return self.calibration if self.calibration and self.calibration.combined == mostly(self.is_combined) else None

    def grades(self, scale: Scale) -> Grades:
        grades = scale.grades(self.raw, None)
        if self.calibration:
            own = np.flatnonzero(self.is_combined == self.calibration.combined)
            grades.put(own, scale.grades(self.raw[own], self.calibration))
        return grades


def calibrate(
    annotator: Annotator,
    origins: Sequence[Origin],
    path: Path | None = None,
    layout: LabelledLayout | None = None,
    progress: Progress = silently,
) -> Calibrated:
    """By default the file goes into the model's folder, or, for a model on the Hub, into calibrations/."""
    grader = _grader(annotator)
    examples = read_examples(origins, layout or LabelledLayout(), grader.scale, grader.kind)
    checkpoints = grader.locate()
    model = checkpoints["model"]
    own = None if model.revision else Path(model.name, CALIBRATION_FILE)
    path = path or own or Path("calibrations", f"{model.name.replace('/', '--')}.json")
    if path.exists() and path != own:
        Calibration.read(path)  # only a calibration may be overwritten
    is_copy = np.ones(len(examples.texts), bool)
    is_copy[np.unique([gist(text) for text in examples.texts], return_index=True)[1]] = False
    unfit = {
        "the model was trained on": were_seen(model, examples.texts),
        "were chosen for review, not at random": ~examples.is_random,
        "are copies": is_copy,
    }
    rows = np.flatnonzero(~np.any(list(unfit.values()), axis=0))
    left_out = {why: int(which.sum()) for why, which in unfit.items() if which.any()}
    _require_enough(len(rows), left_out)
    graded = _score(grader, checkpoints, examples, rows, progress)
    combined = mostly(graded.is_combined)
    is_alike = graded.is_combined == combined
    rows, raw, was = graded.rows[is_alike], graded.raw[is_alike], graded.fitted
    if not is_alike.all():
        left_out["are one sentence" if combined else "have several sentences"] = int((~is_alike).sum())
    _require_enough(len(rows), left_out)

    truth = examples.truth[rows]
    fitted = replace(
        fit_calibration(grader.kind, grader.scale, raw, truth, combined=combined),
        model=model.identity(),
        settings=grader.departures(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    fitted.write(path)
    before, after = (
        Trial(grader.scale, grader.scale.grades(raw, used), truth).uncertainty()(np.ones(len(rows)))
        for used in (was, fitted)
    )
    return Calibrated(path, path.resolve() == own, fitted, left_out, before, after)


def evaluate(
    annotator: Annotator,
    origins: Sequence[Origin],
    folder: Path,
    layout: LabelledLayout | None = None,
    progress: Progress = silently,
    by: str | None = None,
) -> evaluation.Evaluation:
    grader = _grader(annotator)
    checkpoints = grader.locate()
    criteria = [] if grader.version else own_criteria(checkpoints["model"])
    also = list(dict.fromkeys([*criteria, *filter(None, [by])]))
    examples = read_examples(origins, layout or LabelledLayout(), grader.scale, grader.kind, also)
    if by:
        group_names(by, examples.columns[by])  # so that a wrong column is refused before the work
    scores, trial = scored(grader, checkpoints, examples, np.arange(len(examples.texts)), progress, by)
    config = checkpoints["model"].folder(weights=False) / "config.json"
    evaluation.save(scores, trial, folder, json.loads(config.read_bytes()) if config.exists() else {})
    return scores


def scored(
    grader: Grader,
    checkpoints: Checkpoints,
    examples: Examples,
    asked: Places,
    progress: Progress,
    by: str | None = None,
) -> tuple[evaluation.Evaluation, Trial]:
    graded = _score(grader, checkpoints, examples, asked, progress)
    if not len(rows := graded.rows):
        raise InputError("The model gave a grade for none of the texts.")
    trial = Trial(grader.scale, graded.grades(grader.scale), examples.truth[rows])
    return evaluation.summarise(trial, examples, rows, graded.criteria, by) | {
        "kind": grader.kind,
        "model": grader.model,
        "calibrated": graded.fitted is not None,
        "skipped": examples.skipped + len(asked) - len(rows),
        "seen_in_training": int(were_seen(checkpoints["model"], examples.texts)[rows].sum()),
        "chosen_for_review": int((~examples.is_random[rows]).sum()),
    }, trial


def _grader(annotator: Annotator) -> Grader:
    if not isinstance(annotator, Grader):
        raise ConfigError(f"{annotator.kind} gives no grades.")
    return annotator


def _score(grader: Grader, checkpoints: Checkpoints, examples: Examples, rows: Places, progress: Progress) -> _Graded:
    model = load_model(grader, checkpoints)
    texts, questions = ([column[row] for row in rows] for column in (examples.texts, examples.questions))
    scores = model.score_in_order(texts, questions, progress("Grading", len(rows)))
    scores = scores.only(np.isfinite(scores.raw).all(axis=1))
    return _Graded(
        rows[scores.rows],
        scores.raw,
        np.array([COMBINED in said for said in scores.flags], bool),
        {name: np.array([cell[name] for cell in scores.details["criteria"]]) for name in model.annotator.criteria},
        grader.fitted or model.annotator.fitted,
    )


def _require_enough(count: int, left_out: dict[str, int]) -> None:
    if count < FEWEST_LABELS:
        besides = "".join(f" {number:,} texts that {why} do not count." for why, number in left_out.items())
        raise InputError(
            f"{count} labels are too few to calibrate. It takes at least {FEWEST_LABELS}, and {ADVISED_LABELS} or "
            f"more are better, on texts drawn at random.{besides}"
        )
