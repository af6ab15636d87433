"""`cefrflow calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cefrflow.cli.options import (
    ConfigFile,
    GraderKind,
    LabelledFiles,
    LabelledPipeline,
    ModelName,
    Settings,
    with_choices,
)
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.training.options import LabelledLayout
from cefrflow.wording import plural


@with_choices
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
    *,
    layout: LabelledLayout,
) -> None:
    """Fit a model's uncertainty to about a hundred of your labels."""
    with progress_bar("Loading") as progress:
        from cefrflow.cli.inputs import configured
        from cefrflow.cli.scores import origins
        from cefrflow.grading.calibration import ADVISED_LABELS
        from cefrflow.training import existing_models

        labelled = origins(files, pipeline, config)
        done = existing_models.calibrate(configured(kind, model, settings), labelled, output, layout, progress)
    say(f"Calibrated on {plural(done.fitted.labels, 'label')}. Saved in {done.path}.")
    for why, count in done.left_out.items():
        say(f"  Left out {count:,} that {why}.")
    for when, scores in (("Before", done.before), ("Now", done.after)):
        say(f"  {when}, ranges hold {scores['coverage']:.0%} of these labels, and span {scores['width']:.1f} grades.")
    if done.fitted.labels < ADVISED_LABELS:
        say(f"That is few. With under {ADVISED_LABELS} labels, coverage of new texts is often off by 5 points or more.")
    if not done.is_in_model:
        say(f"To use it, give the annotator the setting `calibration: {done.path}`, or --set calibration={done.path}.")
