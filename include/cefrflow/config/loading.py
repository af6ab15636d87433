"""Reads cefrflow.yaml so that a mistake in one pipeline stays in that pipeline."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from cefrflow.config.settings import Deployment, Notify, Pipeline, PipelineSettings
from cefrflow.errors import ConfigError

CONFIG_VARIABLE = "CEFRFLOW_CONFIG"
UPKEEP_DAG = "cefrflow_upkeep"
# With a dot, which no pipeline's name can have.
TRAINING_DAG = "cefrflow.train"
_Section = TypeVar("_Section", bound=BaseModel)
_REWORDED = {
    "extra_forbidden": "is not a setting; check its spelling and indentation",
    "unexpected_keyword_argument": "is not a setting of this annotator",
    "missing": "is required",
    "model_type": "must hold keys and values",
}


@dataclass(frozen=True)
class Config:
    path: Path
    store: str
    timezone: str
    notify: Notify | None
    pipelines: dict[str, Pipeline]
    mistakes: dict[str, str]

    def pipeline(self, name: str) -> Pipeline:
        if name in self.mistakes:
            raise ConfigError(self.mistakes[name])
        if name not in self.pipelines:
            known = ", ".join([*self.pipelines, *self.mistakes])
            raise ConfigError(f"{self.path} has no pipeline {name}. It has {known or 'none'}.")
        return self.pipelines[name]


def dataset_asset_name(pipeline: str) -> str:
    return f"cefrflow/{pipeline}"


def load_config(path: str | Path | None = None) -> Config:
    path = Path(path or os.environ.get(CONFIG_VARIABLE) or "cefrflow.yaml").expanduser().absolute()
    if not path.is_file():
        raise ConfigError(
            f"There is no {path}. Run `cefrflow init`, or name the file in --config or {CONFIG_VARIABLE}."
        )
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from error
    top = _validate(Deployment, document or {}, path)
    pipelines: dict[str, Pipeline] = {}
    mistakes: dict[str, str] = {}
    for key, given in top.pipelines.items():
        name = str(key)
        try:
            settings = _validate(PipelineSettings, given, path, "pipelines", name)
            pipeline = Pipeline.model_construct(**dict(settings), name=name, store=top.store, timezone=top.timezone)
            _check_place(pipeline, pipelines, path)
            pipelines[name] = pipeline
        except ConfigError as error:
            mistakes[name] = str(error)
    return Config(path, top.store, top.timezone, top.notify, pipelines, mistakes)


def _check_place(pipeline: Pipeline, earlier: dict[str, Pipeline], path: Path) -> None:
    where = f"{path}: pipelines.{pipeline.name}"
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", pipeline.name) or pipeline.name == UPKEEP_DAG:
        raise ConfigError(f"{where}: a name has only letters A to Z, digits, _ and -, and is not {UPKEEP_DAG}")
    if dataset_asset_name(pipeline.name) in pipeline.triggered_by:
        raise ConfigError(f"{where}.triggered_by: a pipeline cannot follow its own dataset")
    for other in earlier.values():
        if (other.publish.repo or other.folder) == (pipeline.publish.repo or pipeline.folder):
            raise ConfigError(f"{where}.publish: {other.name} publishes there already")


def _validate[Section: BaseModel](section: type[Section], given: Any, path: Path, *parents: str) -> Section:
    try:
        return section.model_validate(given, context=path.parent)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            steps = (step for step in map(str, (*parents, *fault["loc"])) if not step.startswith(("<", "[")))
            key = ".".join(steps) or "the file"
            said = _REWORDED.get(fault["type"], fault["msg"].removeprefix("Value error, "))
            lines.append(f"{path}: {key}: {'is given twice' if fault['input'] is _GIVEN_TWICE else said}")
        raise ConfigError("\n".join(lines)) from None


_GIVEN_TWICE = object()


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys in silence. This gives the key a value that no setting accepts."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
        return super().construct_mapping(node, deep) | {key: _GIVEN_TWICE for key in keys if keys.count(key) > 1}
