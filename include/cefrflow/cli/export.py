"""`cefrflow export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError
from cefrflow.wording import plural


def export(
    name: PipelineName,
    output: Annotated[Path, Option("--output", "-o", help="A .parquet, .csv, .jsonl or .xlsx file.")],
    annotator: Annotated[str | None, Option(metavar="NAME", help="Whose results, if the pipeline has several.")] = None,
    by: Annotated[
        Literal["document", "learner"] | None, Option(help="A row for each answer, or for each learner and month.")
    ] = None,
    rejects: Annotated[bool, Option("--rejects", help="Write the rejects instead of the results.")] = False,
    replaced: Annotated[bool, Option("--replaced", help="Write each pseudonym beside its original instead.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a pipeline's results to a file."""
    from cefrflow.cli.access import Access
    from cefrflow.cli.outputs import check_output, write_tables
    from cefrflow.publishing.by_answer import answer_tables
    from cefrflow.publishing.by_learner import learner_tables
    from cefrflow.publishing.replacements import replacement_tables
    from cefrflow.publishing.rows import dataset_tables
    from cefrflow.report.status import status

    if sum(map(bool, (by, rejects, replaced))) > 1:
        raise ConfigError("Give only one of --by, --rejects and --replaced.")
    check_output(output)
    results = {None: dataset_tables, "document": answer_tables, "learner": learner_tables}[by]
    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Exporting"):
        if rejects:
            tables = iter([status(pipeline, asks_destination=False).rejects.to_arrow()])
        else:
            tables = replacement_tables(pipeline) if replaced else results(pipeline, annotator)
        rows = write_tables(tables, output)
    say(f"Wrote {plural(rows, 'row')} to {output}.")
