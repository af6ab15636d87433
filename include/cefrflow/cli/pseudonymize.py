"""`cefrflow pseudonymize`: stand-ins for the personal details in files, with no Airflow and no store."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cefrflow.cli.terminal import progress_bar, say
from cefrflow.training.options import Layout
from cefrflow.wording import plural


def pseudonymize(
    files: Annotated[list[Path], Argument(metavar="FILE...", exists=True, dir_okay=False)],
    language: Annotated[Literal["sv", "en", "de", "any"], Option(help="With any, each text's own words choose.")],
    output: Annotated[Path, Option("--output", "-o", help="A .parquet, .csv, .jsonl or .xlsx file.")],
    level: Annotated[Literal["contacts", "names"], Option(help="names adds other people, and places.")] = "names",
    model: Annotated[str | None, Option(help="The token classifier that finds names: a Hub name or a folder.")] = None,
    text_column: Annotated[str | None, Option(help="Default: text, sentence or essay.")] = None,
    learner_column: Annotated[str | None, Option(help="Default: learner or student. It becomes codes.")] = None,
    encoding: Annotated[str | None, Option(help="As for `cefrflow annotate`.")] = None,
) -> None:
    """Replace personal details in files: one output row for each input row, in order."""
    import polars as pl

    from cefrflow.cli.inputs import read_inputs
    from cefrflow.cli.outputs import check_output, write_tables
    from cefrflow.models.roles import LEARNER_NAMES, candidate_columns, find_column, matching
    from cefrflow.models.startup import load_model
    from cefrflow.pseudonyms.finder import NameFinder
    from cefrflow.pseudonyms.tables import names_by_text, pseudonymized

    check_output(output, files)
    table = read_inputs(files, Layout(text_column=text_column, encoding=encoding), ["text"]).cells
    header, text = table.columns, candidate_columns(table.columns, "text", text_column)[0]
    named = find_column(header, "learner", learner_column, "--{}-column")
    learners = [named] if named else matching(header, LEARNER_NAMES)
    spared = {text, *learners, *candidate_columns(header, "label", None), *matching(header, ["id"])}
    table = table.with_columns(pl.col(text).cast(pl.String))
    columns = [text, *(name for name in table.select(pl.col(pl.String)).columns if name not in spared)]
    names = {}
    if level == "names":
        with progress_bar("Loading") as start:
            finder = load_model(NameFinder(model=model or NameFinder.model, language=language))
            names = names_by_text(finder, table.select(columns), lambda count: start("Finding names", count))
    shown = pseudonymized(table, columns, learners, names, language)
    rows, count = write_tables([shown.to_arrow()], output), int(shown["replaced"].list.len().sum())
    say(f"Wrote {plural(rows, 'row')} to {output}, with {plural(count, 'replacement')} in their texts.")
    say("No tool finds everything. Read some before you share them.")
