"""The registry of annotators. Importing it loads no torch, so DAG parsing can check their settings."""

from dataclasses import fields
from typing import Any

from cefrflow.annotators.annotator import Annotator
from cefrflow.annotators.band import Band
from cefrflow.annotators.features import Features
from cefrflow.annotators.prototype import Prototype
from cefrflow.annotators.vectors import Vectors
from cefrflow.errors import ConfigError

ANNOTATORS: dict[str, type[Annotator]] = {each.kind: each for each in (Vectors, Prototype, Band, Features)}


def configure(kind: str, /, **settings: Any) -> Annotator:
    """An annotator of that kind. A setting of None takes its default."""
    if kind not in ANNOTATORS:
        raise ConfigError(f"There is no annotator {kind!r}. The kinds are {', '.join(ANNOTATORS)}.")
    given = {key: value for key, value in settings.items() if value is not None}
    known = [field.name for field in fields(ANNOTATORS[kind]) if field.init]
    if unknown := [key for key in given if key not in known]:
        raise ConfigError(f"{kind} has no setting {unknown[0]}. Its settings are {', '.join(known)}.")
    return ANNOTATORS[kind](**given)
