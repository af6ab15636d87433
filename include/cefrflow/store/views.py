"""The questions that the steps ask of the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl

from cefrflow.annotators import flags
from cefrflow.store.erasures import Erasures, covered_texts
from cefrflow.store.schemas import CURRENT, ERASED_REASON, FILE_ROW, LEFT
from cefrflow.store.store import Store
from cefrflow.store.table import Table

_ROWS_ON_A_PAGE = 10_000


def model_input(*, reads_question: bool) -> pl.Expr:
    """The key of a result. The question comes first, so that a shard's essays share their prompts."""
    return (pl.col("question_hash") + pl.col("text_hash") if reads_question else pl.col("text_hash")).alias("input")


# A review belongs to an id and these words, so it does not carry over to an edit.
WORDING = model_input(reads_question=True).alias("wording")


def kept_values(keep: list[str]) -> list[pl.Expr]:
    """A column for each name, null where no file has given it."""
    decoded = pl.col("kept").str.json_decode(pl.Struct(dict.fromkeys(keep, pl.String)))
    return [decoded.struct[number].alias(f"kept {name}") for number, name in enumerate(keep)]


def unerased_texts(texts: Table, erasures: Erasures) -> pl.LazyFrame:
    """The table's stamp says which marks it was last purged of. Only until then must each text be examined."""
    if texts.stamp == erasures.digest:
        return texts.scan()
    return texts.scan().join(covered_texts(texts, erasures).lazy(), on=["id", "revision"], how="anti")


def standing_texts(texts: Table, erasures: Erasures) -> pl.LazyFrame:
    return unerased_texts(texts, erasures).filter(~pl.col("status").is_in(LEFT))


def standing_reviews(reviews: Table) -> pl.DataFrame:
    """The latest review of each text, unless it was withdrawn. Oldest first."""
    latest = reviews.scan().sort("reviewed_at").unique(["id", "wording"], keep="last", maintain_order=True)
    return latest.drop_nulls("reviewed_label").collect()


def with_reviews(texts: pl.LazyFrame, reviews: pl.DataFrame) -> pl.LazyFrame:
    """The texts that are among `reviews`, with the columns of both."""
    candidates = texts.filter(pl.col("id").is_in(reviews["id"].to_list())) if reviews.height else texts.clear()
    return candidates.with_columns(WORDING).join(reviews.lazy(), on=["id", "wording"])


def latest_stamp(results: Table) -> int:
    return int(results.scan().select(pl.col("computed_at").max()).collect().item() or 0)


def latest_results(found: pl.DataFrame) -> pl.DataFrame:
    repeats = found["input"].hash().n_unique() < found.height
    return found.sort("computed_at").unique("input", keep="last") if repeats else found


class Snapshot:
    """A pipeline's texts and results under one fingerprint, as they stood when it was made."""

    def __init__(self, store: Store, fingerprint: str, *, reads_question: bool) -> None:
        self.fingerprint, self.erasures = fingerprint, store.erasures()
        self.text_table, self.result_table = store.texts(), store.results()
        self.review_table, self.language_table = store.reviews(), store.languages()
        standing = standing_texts(self.text_table, self.erasures)
        self.texts = standing.with_columns(model_input(reads_question=reads_question))
        self.current = self.texts.filter(status=CURRENT)
        self.results = self.result_table.scan().filter(fingerprint=fingerprint)

    @classmethod
    def without_model(cls, store: Store) -> Self:
        """In which every text is pending."""
        return cls(store, "unknown", reads_question=False)

    def pending(self, computed_after: int = 0) -> pl.LazyFrame:
        """Current texts with neither a result nor a reject."""
        done = self.results.filter(pl.col("computed_at") > computed_after).select("input")
        return self.current.join(done, on="input", how="anti")

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """Of each input's latest result."""
        sanitized = pl.col("flags").list.contains(flags.SANITIZED)
        # A text in which the model finds no token fails too, but says nothing about the model.
        broke = pl.col("failed") & ~pl.col("flags").list.contains(flags.EMPTY)
        found = self.results.select("input", "computed_at", "failed", sanitized=sanitized, broke=broke)
        return latest_results(found.collect())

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


def file_rows_in_batches(files: Table, where: Any = None) -> Iterator[pl.DataFrame]:
    return (file_rows(pages.lazy()).collect() for pages in files.frames(["name", "rows"], where))


def pages_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `file_rows`. A long file takes several rows of the table, so that none must be held whole."""
    page = (pl.int_range(pl.len()).over("name") // _ROWS_ON_A_PAGE).alias("page")
    return rows.group_by("name", page).agg(rows=pl.struct(field.name for field in FILE_ROW)).drop("page")


def finding(reason: str) -> str:
    """A reject's reason less the advice after it."""
    return reason.partition(". ")[0]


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


def rejects(store: Store, failed: pl.DataFrame | None = None) -> pl.DataFrame:
    """The rejects of the files that are there now, with Reject's columns. `failed` are texts that a model failed on."""
    present = store.files().scan().filter("present")
    whole = present.filter(pl.col("problem").is_not_null()).select("name", reason="problem").unique()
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
