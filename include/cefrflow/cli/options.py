"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigFile = Annotated[Path | None, Option("--config", help="Default: CEFRFLOW_CONFIG, else ./cefrflow.yaml.")]
PipelineName = Annotated[str, Argument(metavar="PIPELINE", help="A name under `pipelines` in the config.")]
SomePipeline = Annotated[str | None, Argument(metavar="[PIPELINE]", help="Default: every pipeline.")]
TextColumn = Annotated[str | None, Option(help="Default: text, sentence or essay.")]
QuestionColumn = Annotated[str | None, Option(help="Default: question or prompt.")]
LabelColumn = Annotated[str | None, Option(help="Default: label, level, cefr_level, band or overall.")]
