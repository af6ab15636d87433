"""`cefrflow annotate`: a model on files or typed lines, with no Airflow and no store."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import ModelName, Settings, with_choices
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError
from cefrflow.training.options import Layout
from cefrflow.wording import plural


@with_choices
def annotate(
    kind: Annotated[str, Argument(help="vectors, prototype, band, features, classifier, or another package's kind.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", exists=True, dir_okay=False, help="With none, type texts at a prompt."),
    ] = None,
    model: ModelName = None,
    layer: Annotated[int | None, Option(help="For vectors. Default: the last.")] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="A .parquet, .csv, .jsonl or .xlsx file. Default: JSON Lines on standard output."
        ),
    ] = None,
    settings: Settings = None,
    language: Annotated[str | None, Option(help="Flag texts that are not in it, such as sv. `any` flags none.")] = None,
    *,
    layout: Layout,
) -> None:
    """Annotate files: one output row for each input row, in order."""
    from cefrflow.cli import inputs as given
    from cefrflow.cli.outputs import check_output, records, write_tables
    from cefrflow.models.provenance import Provenance, model_label
    from cefrflow.models.startup import load_model

    annotator = given.configured(kind, model, settings, layer=layer)
    language = language or annotator.usual_language
    if not files:
        if output:
            raise ConfigError("--output needs an input file.")
        given.prompt(load_model(annotator), language)
        return
    if output:
        check_output(output, files)
    inputs, checkpoints = given.read_inputs(files, layout, annotator.roles), annotator.locate()
    with progress_bar("Loading") as start:
        loaded = load_model(annotator, checkpoints)
        table = given.annotate_inputs(loaded, inputs, language, start("Annotating", inputs.roles.height))
    if output and not annotator.is_grader:  # for a probe that is trained on them
        label = model_label(checkpoints["model"].public_name, checkpoints["model"].identity())
        table = Provenance.of(annotator, label).stamp(table)
    if output:
        say(f"Wrote {plural(write_tables([table], output), 'row')} to {output}.")
    else:
        given.print_json_lines(records(table))
    if flagged := given.flag_counts(table):
        print(f"Flags: {flagged}", file=sys.stderr)
