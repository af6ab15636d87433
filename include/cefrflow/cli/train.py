"""`cefrflow train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import LabelColumn, QuestionColumn, TextColumn
from cefrflow.cli.terminal import counted, progress_bar, say
from cefrflow.errors import ConfigError


def train(
    kind: Annotated[str, Argument(help="prototype or band.")],
    files: Annotated[list[Path], Argument(metavar="FILE...", exists=True, dir_okay=False, help="Texts with labels.")],
    base: Annotated[str | None, Option(help="A Hub name or a folder. Default: the published model's base.")] = None,
    frozen: Annotated[bool, Option("--frozen", help="Fit the head only.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: models/KIND-TIMESTAMP.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    text_column: TextColumn = None,
    question_column: QuestionColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Fit a grader to your labelled texts, and save a model folder."""
    if not frozen:
        raise ConfigError("cefrflow can fit a head on a frozen base, but cannot fine-tune the base. Add --frozen.")
    with progress_bar(f"Training {kind}") as start:
        from cefrflow.config.settings import Columns
        from cefrflow.training.frozen import train_frozen

        columns = Columns(text=text_column, question=question_column, label=label_column)
        trained = train_frozen(kind, files, base, output, columns, seed, start)
    skipped = f", skipping {counted(trained.skipped, 'row')} with no usable text or label" if trained.skipped else ""
    say(f"Trained {kind} on {counted(trained.examples, 'text')}{skipped}. Saved in {trained.folder}.")
    say("  In 5-fold cross-validation: " + ", ".join(f"{name} {score:.2f}" for name, score in trained.scores.items()))
