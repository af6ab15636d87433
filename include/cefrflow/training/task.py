"""What a trainer is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cefrflow.grading.scales import Numbers, Places, Scale
from cefrflow.training.examples import Examples, Origin, read_examples
from cefrflow.training.options import LabelledLayout, Options
from cefrflow.training.progress import Progress


@dataclass(frozen=True)
class Task:
    examples: Examples
    options: Options
    folder: Path
    progress: Progress
    criteria: Sequence[str] = ()


@dataclass(frozen=True)
class HeldOut:
    """Raw outputs for some rows, each from a model that was trained without it."""

    rows: Places
    raw: Numbers
    method: str  # for the card
    usage: str  # for the card, in Python
    base: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    criteria: Numbers | None = None  # rows x criteria
    is_combined: Numbers | None = None  # whether each row was graded by its sentences


@dataclass(frozen=True)
class Trainer:
    fit: Callable[[Task], HeldOut]
    scale: Scale
    options: set[str]  # those of Options that it reads, besides the seed, the device and the precision
    recipes: tuple[str, ...] = ()
    read: Callable[[Sequence[Origin], LabelledLayout, Scale, str, Sequence[str]], Examples] = read_examples
    gives_ranges: bool = True


def loading(kind: str, arguments: str = "texts") -> str:
    return f'import cefrflow\n\ncefrflow.load("{kind}", "THIS_FOLDER_OR_REPO").annotate({arguments})'
