"""`cefrflow export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.wording import plural


def export(
    name: PipelineName,
    output: Annotated[Path, Option("--output", "-o", help="A .parquet, .csv, .jsonl or .xlsx file.")],
    annotator: Annotated[str | None, Option(metavar="NAME", help="Whose results, if the pipeline has several.")] = None,
    rejects: Annotated[bool, Option("--rejects", help="Write the rejects instead of the results.")] = False,
    replaced: Annotated[bool, Option("--replaced", help="Write each pseudonym beside its original instead.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a pipeline's results to a file."""
    from cefrflow.cli.access import Access
    from cefrflow.cli.outputs import check_output, write_tables
    from cefrflow.publishing.replacements import replacement_tables
    from cefrflow.publishing.rows import dataset_tables
    from cefrflow.report.status import status

    check_output(output)
    with Access(config) as access, access.pipeline(name) as pipeline, progress_bar("Exporting"):
        if rejects:
            tables = iter([status(pipeline, asks_destination=False).rejects.to_arrow()])
        else:
            tables = replacement_tables(pipeline) if replaced else dataset_tables(pipeline, annotator)
        rows = write_tables(tables, output)
    say(f"Wrote {plural(rows, 'row')} to {output}.")
