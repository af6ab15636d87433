"""What a trainer is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cefrflow.annotators.scales import Numbers, Places
from cefrflow.checkpoints import Checkpoint

if TYPE_CHECKING:  # so that tuning needs no more than the engine does
    from cefrflow.training.examples import Examples
    from cefrflow.training.options import Options

Advance = Callable[[int], object]
Progress = Callable[[str, int], Advance]  # starts a stage of so many texts


def silently(_stage: str, _total: int) -> Advance:
    return lambda _count: None


@dataclass(frozen=True)
class Task:
    examples: "Examples"
    options: "Options"
    folder: Path
    progress: Progress


@dataclass(frozen=True)
class HeldOut:
    """Raw outputs for some rows, each from a model that was trained without it."""

    rows: Places
    raw: Numbers
    method: str  # for the card
    base: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


def public_name(base: Checkpoint) -> str:
    """A folder's path is left out."""
    return base.name if base.revision else Path(base.name).name
