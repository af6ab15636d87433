"""The rows of a pipeline's dataset: in order, divided into files, and built a file at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cefrflow.annotators.annotator import Raw
from cefrflow.column_names import beside
from cefrflow.config.settings import Pipeline
from cefrflow.errors import GateError
from cefrflow.hashing import hash_settings, hash_text
from cefrflow.pipeline.ingest import today
from cefrflow.pipeline.languages import WITH_LANGUAGE_FLAG, in_another_language
from cefrflow.pipeline.pin import Pin, pin_model
from cefrflow.publishing.layout import file_lengths, periods
from cefrflow.publishing.manifest import FORMAT_VERSION, SHUFFLED, DataFile
from cefrflow.publishing.parquet import shuffled_order
from cefrflow.publishing.spill import Spill
from cefrflow.scratch import scratch_folder
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot, kept_values, standing_reviews, with_reviews

_SIGNATURE = ("id", "content", "input", "computed_at", "start", "day", "source", "label", "kept")
_BATCH_ROWS = 4096
_TEXT_BYTES_AT_A_TIME = 128 << 20
_OTHER_BYTES = 250  # of a row's ids, names and grades


@dataclass(frozen=True)
class Part:
    group: str
    number: int
    digest: str
    rows: pl.DataFrame


class Dataset:
    def __init__(self, pipeline: Pipeline, pin: Pin, snapshot: Snapshot) -> None:
        self._pipeline, self._pin, self._snapshot = pipeline, pin, snapshot
        self.rows = snapshot.settled.filter(~pl.col("failed"))
        self._reviewed = ["reviewed_label"] if pin.annotator.is_grader else []
        if self._reviewed:
            reviews = with_reviews(snapshot.texts, standing_reviews(snapshot.review_table))
            version = ["id", "revision"]
            self.rows = self.rows.join(reviews.select(*version, *self._reviewed).collect(), on=version, how="left")

    def parts(self, published: Sequence[DataFile] = ()) -> list[Part]:
        """Within a period, rows stand in order of arrival, so a late text changes only that period's last file."""
        pipeline = self._pipeline
        if self.rows.is_empty():
            return []
        rows = self._with_sizes()
        if pipeline.shuffles:
            ordered = rows.sort("id")[shuffled_order(rows.height)].with_columns(group=pl.lit(SHUFFLED))
        else:
            rows = rows.with_columns(group=periods(rows["day"], today(pipeline)))
            ordered = rows.sort("group", "revision", "day", "document_id", "start")
        shape = [pipeline.keep, pipeline.split, pipeline.publishes_text, pipeline.expected_language, *self._reviewed]
        layout = hash_settings([FORMAT_VERSION, self._pin.fingerprint, self._pin.label, self._pin.grading, *shape])
        cells = pl.col(*_SIGNATURE, *self._reviewed).cast(pl.String).fill_null("")
        signature = pl.concat_str(cells, separator="\0").str.join("\0")  # no cell can hold a NUL
        lengths = file_lengths(ordered, published)
        files = [(group, number) for group, counts in lengths.items() for number in range(len(counts))]
        return [
            Part(group, number, hash_text(f"{layout}/{group}/{number}/{rows.select(signature).item()}"), rows)
            for (group, number), rows in zip(files, _cut(ordered, chain(*lengths.values())), strict=True)
        ]

    def _with_sizes(self) -> pl.DataFrame:
        one_result = self._snapshot.results.head(1).select(pl.col("raw").list.len()).collect().item()
        rows = self.rows.with_columns(written=0)
        if self._pipeline.publishes_text:
            written = pl.sum_horizontal(pl.col("text", "question").str.len_bytes())
            lengths = self._snapshot.texts.select("id", "revision", written=written).collect(engine="streaming")
            rows = self.rows.join(lengths, on=["id", "revision"])
        strings = pl.sum_horizontal(pl.col("kept").str.len_bytes(), "written")
        return rows.with_columns(bytes=strings.fill_null(0).cast(pl.Int64) + 4 * one_result + _OTHER_BYTES)

    def tables(self, parts: list[Part], scratch: Path) -> Iterator[pa.Table]:
        if not parts:
            return
        wanted = pl.concat([part.rows for part in parts], rechunk=True)
        with Spill(scratch) as spill:
            results = self._spill_results(wanted, spill)
            wanted = wanted.join(results, on=["input", "computed_at"], how="left", maintain_order="left")
            foreign = in_another_language(self._snapshot, self._pipeline.expected_language)
            groups = _grouped(parts)
            for group, some in zip(groups, _cut(wanted, map(sum, groups)), strict=True):
                some = some.join(self._texts(some, foreign), on=["id", "revision"], how="left", maintain_order="left")
                for rows in _cut(some, group):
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

    def _texts(self, wanted: pl.DataFrame, foreign: pl.Series) -> pl.DataFrame:
        columns = ["id", "revision", "end", *["text", "question"] * self._pipeline.publishes_text]
        is_wanted, is_foreign = (
            Spool([wanted.select("id")]).may_hold("id"),
            pl.col("text_hash").is_in(foreign.implode()),
        )
        stored = self._snapshot.text_table.frames(
            [*columns, "text_hash"], pc.field("revision") >= wanted["revision"].min()
        )
        return Spool(rows.filter(is_wanted) for rows in stored).collect().select(*columns, is_foreign=is_foreign)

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
        flags = rows.select(WITH_LANGUAGE_FLAG).to_series().to_arrow()
        own |= annotator.results(raw, rows["tokens"].to_list(), flags) | annotator.label_column(rows["label"].to_list())
        own |= {name: annotator.label_column(rows[name].to_list())["label"] for name in self._reviewed}
        kept = rows.select(kept_values(pipeline.keep)).select(pl.all().replace("", None))
        columns = {name: cells.to_arrow().cast(pa.string()) for name, cells in zip(pipeline.keep, kept, strict=True)}
        # Erasure goes by document_id wherever a file has one, so that name is taken even with no `split`.
        return pa.table(own | beside(columns, taken={*own, "document_id", "hidden_vector"}))


def _grouped(parts: list[Part]) -> list[list[int]]:
    """The parts' lengths, in groups whose texts are fetched together."""
    groups: list[list[int]] = []
    held = _TEXT_BYTES_AT_A_TIME
    for part in parts:
        if (held := held + (size := int(part.rows["written"].sum()))) >= _TEXT_BYTES_AT_A_TIME:
            groups.append([])
            held = size
        groups[-1].append(part.rows.height)
    return groups


def _cut(rows: pl.DataFrame, lengths: Iterable[int]) -> Iterator[pl.DataFrame]:
    start = 0
    for length in lengths:
        yield rows.slice(start, length)
        start += length


def dataset_tables(pipeline: Pipeline) -> Iterator[pa.Table]:
    """All the rows that are ready, as they would be published."""
    store = Store(pipeline, read_only=True)
    pin = pin_model(pipeline.annotator, store)
    dataset = Dataset(pipeline, pin, pin.snapshot(store))
    with scratch_folder() as scratch:
        yield from dataset.tables(dataset.parts(), scratch)
