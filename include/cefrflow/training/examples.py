"""Labelled texts from a user's files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cefrflow.annotators.flags import MOST_CHARACTERS
from cefrflow.config.settings import Columns
from cefrflow.errors import InputError
from cefrflow.sources.columns import missing_column
from cefrflow.sources.documents import role_cells
from cefrflow.sources.reading import naming, read_path

_FEWEST = 10


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    questions: list[str]
    targets: list[float]
    skipped: int


def read_examples(files: Sequence[Path], columns: Columns, target_of: Callable[[str], float | None]) -> Examples:
    """A row with no usable text or label is skipped and counted."""
    frames = []
    for file in files:
        with naming(file):
            for table in read_path(file, columns):
                rows = pl.DataFrame(
                    [table.problems, *(role_cells(table, role, columns) for role in ("text", "question", "label"))]
                )
                if rows["label"].has_nulls():
                    raise missing_column(table.cells.columns, "label", columns)
                frames.append(rows)
    read = [row for frame in frames for row in frame.rows()]
    usable = [
        (text, question or "", target)
        for problem, text, question, label in read
        if not problem and 0 < len(text) <= MOST_CHARACTERS and (target := target_of(label)) is not None
    ]
    if len({text for text, _, _ in usable}) < _FEWEST or len({target for _, _, target in usable}) < 2:
        raise InputError(
            f"Training needs at least {_FEWEST} different texts and two different grades. {len(usable)} of "
            f"{len(read)} rows have a text and a label of this grader's kind (A1 to C2, or a band from 0 to 9)."
        )
    texts, questions, targets = map(list, zip(*usable, strict=True))
    return Examples(texts, questions, targets, skipped=len(read) - len(usable))
