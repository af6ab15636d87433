"""`cefrflow evaluate`."""

import json
import sys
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
def evaluate(
    kind: GraderKind,
    files: LabelledFiles = None,
    model: ModelName = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also give each group's scores and bias.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", file_okay=False, help="Default: evaluations/KIND-TIMESTAMP.")
    ] = None,
    settings: Settings = None,
    pipeline: LabelledPipeline = None,
    config: ConfigFile = None,
    *,
    layout: LabelledLayout,
) -> None:
    """Measure a model against your labels, and save the scores and plots."""
    with progress_bar("Loading") as progress:
        from cefrflow.cli.inputs import configured
        from cefrflow.cli.scores import origins, print_scores
        from cefrflow.training import existing_models
        from cefrflow.training.train import timestamped

        labelled, folder = origins(files, pipeline, config), output or timestamped(Path("evaluations"), kind)
        scores = existing_models.evaluate(configured(kind, model, settings), labelled, folder, layout, progress, by)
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
