"""The rows of a pipeline's dataset: in order, divided into files, and built a file at a time."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cefrflow.annotators.annotator import Raw
from cefrflow.column_names import beside
from cefrflow.config.settings import Pipeline
from cefrflow.errors import GateError
from cefrflow.hashing import hash_settings, hash_text
from cefrflow.language import language_flags
from cefrflow.pipeline.pin import Pin, pin_model
from cefrflow.publishing.manifest import FORMAT_VERSION, SHUFFLED
from cefrflow.publishing.parquet import ROWS_PER_FILE, shuffled_order
from cefrflow.publishing.spill import Spill
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot, standing_reviews, with_reviews

COLUMN_NOTES = {
    "id": "Stable from night to night",
    "document_id": "The answer that the sentence is from",
    "start": "Where the sentence starts in that answer, in characters",
    "end": "Where it ends, exclusive",
    "day": "The text's own date, else the day in its path, else the day it arrived",
    "source": "The name of its source",
    "model": "The model and its revision",
    "text": "The text, in Unicode NFC, without surrounding white space",
    "question": "The task that the text answers",
    "calibrated": "Whether the range was fitted on held-out labels. If not, it may hold the truth less often than 90%",
    "reviewed_label": "A reviewer's grade, if there is one. Uncertain texts are reviewed first: not a random sample",
    "tokens": "How many tokens the model read",
    "flags": "Any of truncated, too_short, no_question, other_language and sanitized",
}
_SIGNATURE = ("id", "content", "input", "computed_at", "start", "day", "source", "label", "kept")
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Part:
    group: str
    number: int
    digest: str
    rows: pl.DataFrame


class Dataset:
    def __init__(self, pipeline: Pipeline, pin: Pin, snapshot: Snapshot) -> None:
        self._pipeline, self._pin, self._snapshot = pipeline, pin, snapshot
        self._language = pipeline.language or pin.annotator.usual_language
        self.rows = snapshot.settled.filter(~pl.col("failed"))
        self._reviewed = ["reviewed_label"] if pin.annotator.is_grader else []
        if self._reviewed:
            reviews = with_reviews(snapshot.texts, standing_reviews(snapshot.review_table))
            version = ["id", "revision"]
            self.rows = self.rows.join(reviews.select(*version, *self._reviewed).collect(), on=version, how="left")

    def parts(self) -> list[Part]:
        """Within a day, rows stand in order of arrival, so a late text changes only that day's last file."""
        pipeline = self._pipeline
        if self.rows.is_empty():
            return []
        if pipeline.shuffles:
            groups = {SHUFFLED: self.rows.sort("id")[shuffled_order(self.rows.height)]}
        else:
            ordered = self.rows.sort("day", "revision", "document_id", "start")
            groups, start = {}, 0
            for count, day in ordered["day"].rle().struct.unnest().rows():
                groups[str(day)], start = ordered.slice(start, count), start + count
        shape = [pipeline.keep, pipeline.split, pipeline.publishes_text, self._language, *self._reviewed]
        shape += [self._pin.grading] if self._pin.grading else []
        layout = hash_settings([FORMAT_VERSION, self._pin.fingerprint, self._pin.label, *shape])
        cells = pl.col(*_SIGNATURE, *self._reviewed).cast(pl.String).fill_null("")
        signature = pl.concat_str(cells, separator="\x1f").str.join("\x1e")
        return [
            Part(group, number, hash_text(f"{layout}/{group}/{number}/{rows.select(signature).item()}"), rows)
            for group, members in groups.items()
            for number, rows in enumerate(members.iter_slices(ROWS_PER_FILE))
        ]

    def tables(self, parts: list[Part], scratch: Path) -> Iterator[pa.Table]:
        if not parts:
            return
        wanted = pl.concat([part.rows for part in parts], rechunk=True)
        with Spill(scratch) as spill:
            results = self._spill_results(wanted, spill)
            wanted = wanted.join(results, on=["input", "computed_at"], how="left", maintain_order="left")
            wanted = wanted.join(self._texts(wanted), on=["id", "revision"], how="left", maintain_order="left")
            start = 0
            for part in parts:
                rows, start = wanted.slice(start, part.rows.height), start + part.rows.height
                yield self._table(rows, spill.take(rows["spilled"].to_list()))

    def _spill_results(self, wanted: pl.DataFrame, spill: Spill) -> pl.DataFrame:
        """Reads only the commits that hold a wanted result, which on most nights is the last one."""
        commits = wanted["computed_at"].unique()
        where = (
            (pc.field("fingerprint") == self._pin.fingerprint)
            & (pc.field("computed_at") >= commits.min())
            & pc.field("computed_at").isin(commits.to_list())
        )
        described = []
        columns = ["input", "computed_at", "tokens", "flags", "raw"]
        for batch in self._snapshot.result_table.batches(columns, where, _BATCH_ROWS):
            spill.append(batch["raw"])
            described.append(pl.DataFrame(batch.drop_columns("raw")))
        return pl.concat(described).with_row_index("spilled").unique(["input", "computed_at"], keep="first")

    def _texts(self, wanted: pl.DataFrame) -> pl.DataFrame:
        needs_text = self._pipeline.publishes_text or self._language != "any"
        columns = ["id", "revision", "end", *(["text", "question"] if needs_text else [])]
        texts = self._snapshot.texts.filter(pl.col("revision") >= wanted["revision"].min()).select(columns)
        return texts.join(wanted.lazy().select("id", "revision"), on=["id", "revision"], how="semi").collect()

    def _table(self, rows: pl.DataFrame, raw: Raw) -> pa.Table:
        if not np.isfinite(raw).all():
            raise GateError("A stored result is not finite. Nothing was published. Run with --recompute.")
        pipeline, annotator = self._pipeline, self._pin.annotator
        names = ["id", *["document_id", "start", "end"] * bool(pipeline.split), "day", "source", "model"]
        names += ["text", *["question"] * annotator.reads_question] if pipeline.publishes_text else []
        shown = rows.with_columns(model=pl.lit(self._pin.label)).select(names).to_arrow()
        own = {
            name: column.cast(pa.string()) if column.type == pa.large_string() else column
            for name, column in zip(names, shown.columns, strict=True)
        }
        flags = rows["flags"].to_list()
        if self._language != "any":
            flags = [
                said + more
                for said, more in zip(flags, language_flags(rows["text"].to_list(), self._language), strict=True)
            ]
        own |= annotator.results(raw, rows["tokens"].to_list(), flags) | annotator.label_column(rows["label"].to_list())
        own |= {name: annotator.label_column(rows[name].to_list())["label"] for name in self._reviewed}
        kept = [json.loads(values or "{}") for values in rows["kept"].to_list()] if pipeline.keep else []
        columns = {name: pa.array([values.get(name) or None for values in kept], pa.string()) for name in pipeline.keep}
        # Erasure goes by document_id wherever a file has one, so that name is taken even with no `split`.
        return pa.table(own | beside(columns, taken={*own, "document_id", "hidden_vector"}))


def dataset_tables(pipeline: Pipeline) -> Iterator[pa.Table]:
    """All the rows that are ready, as they would be published."""
    store = Store(pipeline)
    pin = pin_model(pipeline.annotator, store)
    dataset = Dataset(pipeline, pin, pin.snapshot(store))
    with TemporaryDirectory() as scratch:
        yield from dataset.tables(dataset.parts(), Path(scratch))
