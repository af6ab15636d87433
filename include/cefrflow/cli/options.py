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
LabelMapping = Annotated[
    str | None, Option(metavar="1=A1,2=A2", help="The levels of labels that are numbers or words.")
]
LearnerColumn = Annotated[str | None, Option(help="Default: learner or student. Their texts stay together.")]
Encoding = Annotated[str | None, Option(help="For text that is not UTF-8, UTF-16, Windows-1252, Mac Roman or CP850.")]
ModelName = Annotated[str | None, Option(help="A Hub name or a folder. Default: the kind's published model.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other annotator setting, such as precision=fp32.")
]
LabelledFiles = Annotated[
    list[str] | None, Argument(metavar="[FILE]...", help="Labelled texts: files, folders, URLs or hub:OWNER/NAME.")
]
LabelledPipeline = Annotated[str | None, Option(help="Also take this pipeline's labels and teachers' corrections.")]
