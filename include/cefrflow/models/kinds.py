"""Finds a kind of annotator by its name: one of ours, or one that another package gives as an entry point."""

from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from cefrflow.errors import ConfigError
from cefrflow.models.annotator import Annotator

GROUP = "cefrflow.annotators"
# Not entry points, since a lean GPU image runs from a checkout that was never installed.
_OURS = {
    kind: f"cefrflow.annotators.{kind}.settings:{kind.capitalize()}"
    for kind in ("vectors", "prototype", "band", "features", "classifier")
}


@cache
def _paths() -> dict[str, str]:
    return _OURS | {point.name: point.value for point in entry_points(group=GROUP) if point.name not in _OURS}


def kind_named(kind: str) -> type[Annotator]:
    """Only this kind is imported, so a broken package harms no pipeline that does not use it."""
    if kind not in _paths():
        raise ConfigError(f"kind must be one of {', '.join(_paths())}, not {kind}.")
    try:
        found = resolve_name(_paths()[kind])
    except Exception as error:
        raise ConfigError(f"The kind {kind} cannot be imported from {_paths()[kind]}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Annotator) and getattr(found, "kind", None) == kind):
        raise ConfigError(f"{_paths()[kind]} must be a subclass of Annotator whose kind is {kind}.")
    return found


def trainers() -> dict[str, str]:
    """Where each name that `cefrflow train` takes has its Trainer."""
    found: dict[str, str] = {}
    for kind in _paths():
        with suppress(ConfigError):
            found = found | kind_named(kind).trainers | found
    return dict(sorted(found.items(), key=lambda item: item[0] not in _paths()))


def configure(kind: str, /, **settings: Any) -> Annotator:
    """An annotator of that kind. A setting of None takes its default."""
    given = {key: value for key, value in settings.items() if value is not None}
    known = kind_named(kind).setting_types()
    if unknown := [key for key in given if key not in known]:
        raise ConfigError(f"{kind} has no setting {unknown[0]}. Its settings are {', '.join(known)}.")
    return kind_named(kind)(**given)
