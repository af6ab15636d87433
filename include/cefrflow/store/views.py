"""The questions that the steps ask of the store."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from cefrflow.annotators import flags
from cefrflow.store.schemas import CURRENT, ERASED_REASON, REMOVED
from cefrflow.store.store import Store


def model_input(*, reads_question: bool) -> pl.Expr:
    """The key of a result. The question comes first, so that a shard's essays share their prompts."""
    return (pl.col("question_hash") + pl.col("text_hash") if reads_question else pl.col("text_hash")).alias("input")


class Snapshot:
    """A pipeline's texts and results under one fingerprint, as they stood when it was made."""

    def __init__(self, store: Store, fingerprint: str, *, reads_question: bool) -> None:
        self.fingerprint, self.erased = fingerprint, store.erased()
        self.text_table, self.result_table = store.texts(), store.results()
        standing = self.text_table.scan().filter(pl.col("status") != REMOVED, ~self.erased.covers("id", "document_id"))
        self.texts = standing.with_columns(model_input(reads_question=reads_question))
        self.current = self.texts.filter(status=CURRENT)
        self.results = self.result_table.scan().filter(fingerprint=fingerprint)

    def pending(self, computed_after: int = 0) -> pl.LazyFrame:
        """Current texts with neither a result nor a reject."""
        done = self.results.filter(pl.col("computed_at") > computed_after).select("input")
        return self.current.join(done, on="input", how="anti")

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """Of each input's latest result."""
        sanitized = pl.col("flags").list.contains(flags.SANITIZED)
        found = self.results.select("input", "computed_at", "failed", sanitized=sanitized).collect()
        repeats = found["input"].hash().n_unique() < found.height
        return found.sort("computed_at").unique("input", keep="last") if repeats else found

    @cached_property
    def settled(self) -> pl.DataFrame:
        """Of each document, the newest version with no pending text. So an edit replaces all its sentences at once."""
        light = self.texts.select(
            "id", "revision", "status", "document_id", "input", "start", "label", "kept", "day", "source", "content"
        )
        rows = light.join(self.outcomes.lazy(), on="input", how="left").collect()
        if not rows["computed_at"].has_nulls() and (rows["status"] == CURRENT).all():
            return rows
        version = ["document_id", "revision"]
        rows = rows.join(rows.filter(pl.col("computed_at").is_null()).select(version), on=version, how="anti")
        edited = rows.join(rows.filter(pl.col("status") != CURRENT).select("document_id"), on="document_id", how="semi")
        outdated = edited.filter(pl.col("revision") < pl.col("revision").max().over("document_id"))
        return rows.join(outdated.select(version), on=version, how="anti")


def file_rows(files: pl.LazyFrame) -> pl.LazyFrame:
    """One row for each input row that the files had."""
    listed = files.filter(pl.col("rows").list.len() > 0).select("name", "rows")
    return listed.explode("rows").unnest("rows")


@dataclass(frozen=True)
class Reject:
    file: str
    part: str | None
    row: int | None
    reason: str

    def __str__(self) -> str:
        place = [self.file, self.part, self.row and f"row {self.row}"]
        return f"{', '.join(str(step) for step in place if step)}: {self.reason}"


def rejects(store: Store, failed: pl.DataFrame | None = None) -> pl.DataFrame:
    """The rejects of the files that are there now, with Reject's columns. `failed` are texts that a model failed on."""
    present = store.files().scan().filter("present")
    whole = present.filter(pl.col("problem").is_not_null()).select("name", reason="problem")
    rows = file_rows(present.filter(pl.col("problem").is_null()))
    found = [rows.filter(pl.col("reason") != ERASED_REASON), whole]
    if failed is not None and failed.height:
        unscored = rows.join(failed.lazy().select("document_id"), on="document_id", how="semi")
        found.append(unscored.with_columns(reason=pl.lit("the model gave no usable output for it")))
    return (
        pl.concat(found, how="diagonal")
        .select(pl.col("name").alias("file"), "part", "row", "reason")
        .sort("file", "part", "row")
        .collect()
    )
