"""Arguments that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cefrflow.training.options import Choices

ConfigFile = Annotated[Path | None, Option("--config", help="Default: CEFRFLOW_CONFIG, else ./cefrflow.yaml.")]
PipelineName = Annotated[str, Argument(metavar="PIPELINE", help="A name under `pipelines` in the config.")]
SomePipeline = Annotated[str | None, Argument(metavar="[PIPELINE]", help="Default: every pipeline.")]
GraderKind = Annotated[str, Argument(help="prototype, band, features, classifier, or another package's grader.")]
ModelName = Annotated[str | None, Option(help="A Hub name or a folder. Default: the kind's published model.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other annotator setting, such as precision=fp32.")
]
LabelledFiles = Annotated[
    list[str] | None, Argument(metavar="[FILE]...", help="Labelled texts: files, folders, URLs or hub:OWNER/NAME.")
]
LabelledPipeline = Annotated[str | None, Option(help="Also take this pipeline's labels and teachers' corrections.")]


def with_choices(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an option for each field of the Choices that it takes."""
    parameters = signature(command).parameters
    kinds = {name: each.annotation for name, each in parameters.items() if isinstance(each.annotation, type)}
    records = {name: kind for name, kind in kinds.items() if issubclass(kind, Choices)}

    @wraps(command)
    def run(**given: Any) -> None:
        own = {name: given[name] for name in parameters if name not in records}
        command(**own, **{name: record.given(given) for name, record in records.items()})

    options = [_as_option(each) for record in records.values() for each in fields(record)]
    own = [each for name, each in parameters.items() if name not in records]
    run.__signature__ = signature(command).replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *options)}
    return run


def _as_option(choice: Any) -> Parameter:
    about = choice.metadata
    option = Option(f"--{choice.name.replace('_', '-')}", help=about["description"], metavar=about.get("metavar"))
    return Parameter(
        choice.name, Parameter.KEYWORD_ONLY, default=choice.default, annotation=Annotated[choice.type, option]
    )
