"""The pictures in an evaluation. They use no pyplot, and so no screen and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cefrflow.training.metrics import BINS, Trial

_BLUE = "#2563a8"


@contextmanager
def _picture(path: Path, title: str, width: float = 5.5) -> Iterator[Axes]:
    axes = Figure(figsize=(width, 5), layout="constrained").subplots()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    axes.figure.savefig(path, dpi=110)  # type: ignore[union-attr]


def confusion_matrix(counts: list[list[int]], names: list[str], noun: str, path: Path) -> None:
    shares = counts / np.maximum(1, np.sum(counts, axis=1, keepdims=True))
    with _picture(path, "Texts, shaded by their share of the row") as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*np.nonzero(shares), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(counts[row][column]), ha="center", va="center", color=colour, size=9)
        axes.set_xticks(range(len(names)), names)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=f"Given {noun}", ylabel=f"True {noun}")


def reliability(trial: Trial, path: Path) -> None:
    is_right, counts = trial.grades.top == trial.truth, np.bincount(trial.bins, minlength=BINS)
    filled = counts > 0
    said, found = (
        np.bincount(trial.bins, values, BINS)[filled] / counts[filled] for values in (trial.confidence, is_right)
    )
    with _picture(path, "On the diagonal, confidence means what it says") as axes:
        axes.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1)
        axes.scatter(said, found, s=20 + 300 * counts[filled] / counts.max(), color=_BLUE)
        axes.set(xlabel="Confidence (a dot's area shows its texts)", ylabel="Share that was right")


def importance(importances: dict[str, float], path: Path) -> None:
    with _picture(path, "What moves the grade most", width=7.5) as axes:
        axes.barh(range(len(importances)), list(importances.values()), color=_BLUE)
        # Terms come from learners, so a dollar sign must not start a formula.
        axes.set_yticks(range(len(importances)), list(importances), parse_math=False)
        axes.invert_yaxis()
