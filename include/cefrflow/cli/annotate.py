"""`cefrflow annotate`: a model on files or typed lines, with no Airflow and no store."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import Encoding, LabelColumn, ModelName, QuestionColumn, Settings, TextColumn
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError
from cefrflow.wording import plural


def annotate(
    kind: Annotated[str, Argument(help="vectors, prototype, band or features.")],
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
    encoding: Encoding = None,
    text_column: TextColumn = None,
    question_column: QuestionColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Annotate files: one output row for each input row, in order."""
    from cefrflow.annotators import configure
    from cefrflow.cli import annotating
    from cefrflow.cli.outputs import check_output, records, write_tables
    from cefrflow.config.settings import Columns

    annotator = configure(kind, **{"model": model, "layer": layer, **annotating.parse_settings(settings or [])})
    language = language or annotator.usual_language
    if not files:
        if output:
            raise ConfigError("--output needs an input file.")
        annotating.prompt(annotator.load(annotator.locate()), language)
        return
    if output:
        check_output(output)
        if output.exists() and any(output.samefile(file) for file in files):
            raise ConfigError(f"{output} is one of the input files. Name another output.")
    columns = Columns(text=text_column, question=question_column, label=label_column)
    inputs = annotating.read_inputs(files, columns, encoding, annotator)
    with progress_bar("Loading") as start:
        table = annotating.annotate_inputs(
            annotator.load(annotator.locate()), inputs, language, start("Annotating", inputs.roles.height)
        )
    if output:
        say(f"Wrote {plural(write_tables([table], output), 'row')} to {output}.")
    else:
        annotating.print_json_lines(records(table))
    if flagged := annotating.flag_counts(table):
        print(f"Flags: {flagged}", file=sys.stderr)
