"""A pipeline's annotators. Each has a branch of the DAG and a config of the dataset, under its name."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, TypeAdapter, ValidationInfo

from cefrflow.config.values import Name, absolute
from cefrflow.errors import ConfigError
from cefrflow.hub.checkpoints import as_folder
from cefrflow.models.annotator import Annotator
from cefrflow.models.kinds import kind_named

# What `annotator:` is called. `datasets` loads a config of this name unasked.
DEFAULT = "default"
# The branch that finds names. It reads an answer's FIELDS: its text, its question and each kept value.
PSEUDONYMS, FIELDS = "pseudonyms", "fields"
_TASKS = ("ingest", "publish", "announce", PSEUDONYMS)


@dataclass(frozen=True)
class Branch:
    name: str
    annotator: Annotator
    split_as: str | None  # the language by whose rules its answers are split, if they are
    language: str
    publishes_text: bool
    shuffles: bool

    def named(self, said: str) -> str:
        """A message about it."""
        return said if self.name == DEFAULT else f"{self.name}: {said}"


@dataclass(frozen=True)
class Listed:
    """An annotator as the config lists it."""

    annotator: Annotator
    splits: bool | None  # None follows the pipeline


def _listed(given: Any, info: ValidationInfo) -> Listed:
    keys = dict(given) if isinstance(given, dict) else {"kind": given}
    splits = {"sentences": True, "none": False, "None": False, "": None}
    if (split := str(keys.pop("split", ""))) not in splits:
        raise ValueError("split must be sentences or none")
    try:
        annotator = TypeAdapter(kind_named(str(keys.pop("kind", None)))).validate_python(keys)
    except ConfigError as error:
        raise ValueError(str(error)) from error
    folders = {key: as_folder(keys[key], Path(info.context or ".")) for key in ("model", "base") if keys.get(key)}
    if keys.get("calibration"):
        folders["calibration"] = Path(absolute(keys["calibration"], info))
    paths: dict[str, Any] = {key: str(folder) for key, folder in folders.items() if folder}
    return Listed(replace(annotator, **paths), splits[split])


def _model_name(given: str, info: ValidationInfo) -> str:
    return str(as_folder(given, Path(info.context or ".")) or given)


def _fit_for_a_folder(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", name) or name in _TASKS:
        raise ValueError(f"a name has only letters A to Z, digits, _ and -, and is none of {', '.join(_TASKS)}")
    return name


ListedAnnotator = Annotated[Listed, PlainValidator(_listed)]
ModelName = Annotated[Name, AfterValidator(_model_name)]
BranchName = Annotated[str, AfterValidator(_fit_for_a_folder)]
