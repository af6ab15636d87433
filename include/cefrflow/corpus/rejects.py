"""The input rows and files that gave no answer, and why."""

from dataclasses import dataclass

import polars as pl

from cefrflow.store.nesting import file_rows
from cefrflow.store.table import Table


@dataclass(frozen=True)
class Reject:
    file: str
    part: str | None
    row: int | None
    reason: str

    @property
    def place(self) -> str:
        return ", ".join(str(step) for step in (self.file, self.part, self.row and f"row {self.row}") if step)

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


def rejects(ledger: Table) -> pl.DataFrame:
    """Of the files that are there now: Reject's columns, and `day`."""
    is_read = pl.col("present") & pl.col("problem").is_null()
    rows = (file_rows(pages, "rejects") for pages in ledger.frames(["name", "rejects"], is_read))
    whole = ledger.scan().filter("present").select("name", reason="problem", day="problem_day").drop_nulls("reason")
    found = pl.concat([*rows, whole.unique().collect()], how="diagonal")
    return found.select(pl.col("name").alias("file"), "part", "row", "reason", "day").sort("file", "part", "row")
