"""What every reader is asked, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from cefrflow.config.sources import Columns
from cefrflow.models.roles import USUAL_NAMES, plain_name
from cefrflow.sources.limits import Allowance

# White space as Python has it, for the patterns of polars, which leave out the four separators.
BLANK = r"\s\x1c-\x1f"


@dataclass(frozen=True)
class Job:
    columns: Columns
    encoding: str | None
    scratch: Path
    packed: Allowance  # for what comes out of a gzip or a ZIP
    cells: Allowance

    @cached_property
    def text_names(self) -> set[str]:
        return {plain_name(self.columns.text)} if self.columns.text else set(USUAL_NAMES["text"])


@dataclass(frozen=True)
class Table:
    """Some rows under one header. `rows` gives their numbers in the file, and `problems` why one is unusable."""

    cells: pl.DataFrame
    rows: pl.Series
    problems: pl.Series
    part: str | None = None  # a sheet, a member of a ZIP, or a file of a Hub dataset
    has_columns: bool = True  # False for an essay
    learner: str | None = None  # from the path
    # The same rows with nothing mended, as 0.2.0 read them. By them its texts and erasures are recognised.
    # One row with no number stands for them all: the whole table was taken for one text.
    literal: "Table | None" = None

    @classmethod
    def of(cls, cells: pl.DataFrame, rows: Sequence[int | None], problems: Sequence[str | None] = ()) -> Self:
        faults = pl.Series("problem", problems or [None] * len(rows), pl.String)
        return cls(cells, pl.Series("row", rows, pl.Int64), faults)

    @classmethod
    def essay(cls, text: str, row: int | None = 1) -> Self:
        return replace(cls.of(pl.DataFrame({"text": [text]}), [row]), has_columns=False)

    @classmethod
    def unread(cls, part: str | None, reason: str) -> Self:
        """The one reject of a part that cannot be read."""
        return replace(cls.essay("", None), part=part, problems=pl.Series("problem", [reason]))

    @property
    def is_unnumbered(self) -> bool:
        return self.rows.has_nulls()

    def filter(self, kept: pl.Series) -> Self:
        literal = self.literal if not self.literal or self.literal.is_unnumbered else self.literal.filter(kept)
        cells, rows, problems = self.cells.filter(kept), self.rows.filter(kept), self.problems.filter(kept)
        return replace(self, cells=cells, rows=rows, problems=problems, literal=literal)

    def with_cells(self, cells: pl.DataFrame) -> Self:
        """Mended ones. What they were is kept as `literal`."""
        return self if cells.equals(self.cells) else replace(self, cells=cells, literal=self.literal or self)

    def rejecting(self, rows: pl.Series, reason: str) -> Self:
        """A row's first problem stands."""
        at = (rows & self.problems.is_null()).arg_true()
        return replace(self, problems=self.problems.clone().scatter(at, reason)) if len(at) else self
