"""`cefrflow report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError


def report(
    name: SomePipeline = None,
    output: Annotated[Path, Option("--output", "-o", help="An .html file.")] = Path("report.html"),
    config: ConfigFile = None,
) -> None:
    """Write how the pipelines stand as one HTML file, with no learner text in it."""
    from cefrflow.config.loading import load_config
    from cefrflow.report.overview import cards, report_file, without_airflow

    if output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError("The output must end in .html.")
    if not output.parent.is_dir():
        raise ConfigError(f"The folder {output.parent} does not exist.")
    loaded = load_config(config)
    names = [loaded.pipeline(name).name] if name else [*loaded.pipelines, *loaded.mistakes]
    with progress_bar("Counting"):
        output.write_text(report_file(cards(loaded, names, without_airflow)), encoding="utf-8")
    say(f"Wrote the report to {output}.")
