"""`cefrflow report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError

if TYPE_CHECKING:
    from cefrflow.config.settings import Pipeline
    from cefrflow.report.standing import Standing


def report(
    name: SomePipeline = None,
    output: Annotated[Path, Option("--output", "-o", help="An .html file.")] = Path("report.html"),
    config: ConfigFile = None,
) -> None:
    """Write how the pipelines stand as one HTML file, with no learner text in it."""
    from cefrflow.cli.access import Access
    from cefrflow.report.overview import cards, report_file, without_airflow

    if output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError("The output must end in .html.")
    if not output.parent.is_dir():
        raise ConfigError(f"The folder {output.parent} does not exist.")
    with Access(config) as access, progress_bar("Counting"):
        if name:
            access.config.pipeline(name)

        def look_at(pipeline: "Pipeline") -> "Standing":
            with access.pipeline(pipeline.name):
                return without_airflow(pipeline)

        shown = cards(access.config, access.chosen(name), look_at)
        output.write_text(report_file(shown), encoding="utf-8")
    say(f"Wrote the report to {output}.")
