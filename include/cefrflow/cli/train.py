"""`cefrflow train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import ConfigFile, LabelledFiles, LabelledPipeline, with_choices
from cefrflow.cli.push import push
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.training.options import LabelledLayout, Options, Sharing
from cefrflow.wording import plural


@with_choices
def train(
    kind: Annotated[str, Argument(help="prototype, band, features or probe.")],
    files: LabelledFiles = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: models/KIND-TIMESTAMP.")] = None,
    pipeline: LabelledPipeline = None,
    config: ConfigFile = None,
    *,
    options: Options,
    sharing: Sharing,
    layout: LabelledLayout,
) -> None:
    """Train on your labelled texts, calibrate, and save a model folder."""
    with progress_bar(f"Training {kind}") as progress:
        from cefrflow.cli.scores import origins, print_scores
        from cefrflow.training import pushing
        from cefrflow.training import train as training

        labelled = origins(files, pipeline, config)
        if sharing.push:
            pushing.require_repo(sharing.push, public=sharing.public)
        trained = training.train(kind, labelled, output, options, layout, progress)
    skipped = f", skipping {plural(trained.skipped, 'row')} with no usable text or label" if trained.skipped else ""
    say(f"Trained {kind} on {plural(trained.examples, 'text')}{skipped}. Saved in {trained.folder}.")
    if scores := trained.evaluation:
        say(f"On {plural(scores['texts'], 'text')} that the model grading them had not seen:")
        print_scores(scores)
    if trained.lacks_calibration:
        say("There are too few labels to calibrate its ranges. `cefrflow calibrate` does that when you have more.")
    if sharing.push:
        push(trained.folder, sharing.push, sharing.public)
