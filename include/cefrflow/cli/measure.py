"""`cefrflow calibrate` and `evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import (
    ConfigFile,
    Encoding,
    LabelColumn,
    LabelledFiles,
    LabelledPipeline,
    LabelMapping,
    LearnerColumn,
    ModelName,
    QuestionColumn,
    Settings,
    TextColumn,
)
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.wording import plural

GraderKind = Annotated[str, Argument(help="prototype, band or features.")]


def calibrate(
    kind: GraderKind,
    files: LabelledFiles = None,
    model: ModelName = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, help="Default: in the model's folder, or calibrations/MODEL.json."),
    ] = None,
    settings: Settings = None,
    pipeline: LabelledPipeline = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    question_column: QuestionColumn = None,
    label_column: LabelColumn = None,
    labels: LabelMapping = None,
    learner_column: LearnerColumn = None,
) -> None:
    """Fit a model's uncertainty to about a hundred of your labels."""
    given = locals()
    with progress_bar("Loading") as progress:
        from cefrflow.cli.scores import grader, labelled
        from cefrflow.training import measuring
        from cefrflow.training.conformal import ADVISED_LABELS

        origins, columns, mapping = labelled(given)
        done = measuring.calibrate(grader(given), origins, output, columns, encoding, progress, mapping)
    say(f"Calibrated on {plural(done.fitted.labels, 'label')}. Saved in {done.path}.")
    for why, count in done.left_out.items():
        say(f"  Left out {count:,} that {why}.")
    for when, scores in (("Before", done.before), ("Now", done.after)):
        say(f"  {when}, ranges hold {scores['coverage']:.0%} of these labels, and span {scores['width']:.1f} grades.")
    if done.fitted.labels < ADVISED_LABELS:
        say(f"That is few. With under {ADVISED_LABELS} labels, coverage of new texts is often off by 5 points or more.")
    if not done.is_in_model:
        say(f"To use it, give the annotator the setting `calibration: {done.path}`, or --set calibration={done.path}.")


def evaluate(
    kind: GraderKind,
    files: LabelledFiles = None,
    model: ModelName = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", file_okay=False, help="Default: evaluations/KIND-TIMESTAMP.")
    ] = None,
    settings: Settings = None,
    pipeline: LabelledPipeline = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    question_column: QuestionColumn = None,
    label_column: LabelColumn = None,
    labels: LabelMapping = None,
    learner_column: LearnerColumn = None,
) -> None:
    """Measure a model against your labels, and save the scores and plots."""
    given = locals()
    with progress_bar("Loading") as progress:
        from cefrflow.cli.scores import grader, labelled, print_scores
        from cefrflow.training import measuring
        from cefrflow.training.train import timestamped

        (origins, columns, mapping), folder = labelled(given), output or timestamped(Path("evaluations"), kind)
        scores = measuring.evaluate(grader(given), origins, folder, columns, encoding, progress, mapping)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        say(f"{plural(scores['texts'], 'text')}. The ranges are {'' if scores['calibrated'] else 'not '}calibrated.")
        print_scores(scores)
    cautions = {
        "skipped": "Rows with no usable text, label or grade, left out",
        "seen_in_training": "Texts that the model was trained on, which flatter it",
        "chosen_for_review": "Labels from the review queue, which holds the hardest texts",
    }
    for key, caution in cautions.items():
        if scores[key]:
            print(f"{caution}: {scores[key]:,}.", file=sys.stderr)
    print(f"Saved the scores and plots in {folder}.", file=sys.stderr)
