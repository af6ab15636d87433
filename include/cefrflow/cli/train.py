"""`cefrflow train` and `push`."""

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
    QuestionColumn,
    TextColumn,
)
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.wording import plural

Public = Annotated[bool, Option("--public", help="Allow a repo that is public. It never makes one public.")]


def train(
    kind: Annotated[str, Argument(help="prototype, band, features or probe.")],
    files: LabelledFiles = None,
    base: Annotated[str | None, Option(help="A Hub name or a folder. Default: the published model's base.")] = None,
    frozen: Annotated[bool, Option("--frozen", help="Fit the head only.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: models/KIND-TIMESTAMP.")] = None,
    recipe: Annotated[
        str | None, Option(help="prototype: ordinal or published. features: ordinal, logistic or forest.")
    ] = None,
    layer: Annotated[int | None, Option(help="Which of the base's layers to pool.")] = None,
    blocks: Annotated[int | None, Option(help="Tune only so many of the top blocks.")] = None,
    epochs: Annotated[int | None, Option(help="Default: by the number of texts.")] = None,
    learning_rate: Annotated[float | None, Option(help="Of the tuned weights.")] = None,
    prototypes: Annotated[int | None, Option(help="For each level. Default: 3.")] = None,
    seed: int = 0,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[str, Option(help="bf16 or fp32.")] = "auto",
    push_to: Annotated[str | None, Option("--push", metavar="OWNER/NAME", help="A Hub repo, made private.")] = None,
    public: Public = False,
    pipeline: LabelledPipeline = None,
    config: ConfigFile = None,
    encoding: Encoding = None,
    text_column: TextColumn = None,
    question_column: QuestionColumn = None,
    label_column: LabelColumn = None,
    labels: LabelMapping = None,
    learner_column: LearnerColumn = None,
) -> None:
    """Train on your labelled texts, calibrate, and save a model folder."""
    given = locals()
    with progress_bar(f"Training {kind}") as progress:
        from cefrflow.cli.scores import labelled, print_scores
        from cefrflow.training import pushing
        from cefrflow.training import train as training
        from cefrflow.training.options import Options

        options, (origins, columns, mapping) = Options.given(given), labelled(given)
        if push_to:
            pushing.require_repo(push_to, public=public)
        trained = training.train(kind, origins, output, options, columns, encoding, progress, mapping)
    skipped = f", skipping {plural(trained.skipped, 'row')} with no usable text or label" if trained.skipped else ""
    say(f"Trained {kind} on {plural(trained.examples, 'text')}{skipped}. Saved in {trained.folder}.")
    if scores := trained.evaluation:
        say(f"On {plural(scores['texts'], 'text')} that the model grading them had not seen:")
        print_scores(scores)
    if kind != "probe" and not scores.get("calibrated"):
        say("There are too few labels to calibrate its ranges. `cefrflow calibrate` does that when you have more.")
    if push_to:
        push(trained.folder, push_to, public)


def push(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="From `cefrflow train`.")],
    repo: Annotated[str, Argument(metavar="OWNER/NAME", help="It is created private.")],
    public: Public = False,
) -> None:
    """Send a trained model and its card to the Hub."""
    from cefrflow.training import pushing

    say(f"Pushed {folder}: {pushing.push(folder, repo, public=public)}")
