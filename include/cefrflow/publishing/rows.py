"""The rows of one config of a dataset: in order, and built a file at a time."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.checks import WITH_TEXT_FLAGS
from cefrflow.corpus.copies import WHOSE, has_copies, with_copies
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.texts import WORDING, kept_values
from cefrflow.errors import GateError
from cefrflow.hashing import hash_settings
from cefrflow.models.annotator import Raw
from cefrflow.models.grader import Grader, LevelGrader
from cefrflow.models.provenance import Provenance
from cefrflow.models.roles import beside
from cefrflow.publishing.disguise import Disguise
from cefrflow.publishing.layout import Bundle, bundles_of, file_ends
from cefrflow.publishing.ordering import cut_at, even_ends, shuffled
from cefrflow.publishing.spill import Spill
from cefrflow.publishing.splits import UNSPLIT, with_stem
from cefrflow.results.answers import DOCUMENT_COLUMNS, combination_for, with_document_levels, with_expected
from cefrflow.results.lots import row_size
from cefrflow.results.pin import Pin, pin_model
from cefrflow.results.snapshot import LOT, Snapshot, in_lots, settled
from cefrflow.results.tally import tally_of
from cefrflow.review.reviews import every_review, standing
from cefrflow.scratch import scratch_folder
from cefrflow.store.spool import Spool, in_order
from cefrflow.store.store import Store, viewable

_SHOWN = ("id", "start", "end", "day", "source", "label", "kept", "text_flags")


class Rows:
    def __init__(self, pipeline: Pipeline, branch: Branch, pin: Pin, snapshot: Snapshot, disguise: Disguise) -> None:
        self._keep, self._branch, self._pin, self._snapshot = pipeline.keep, branch, pin, snapshot
        self._disguise, self._shares = disguise, pipeline.publish.splits
        annotator, store = pin.annotator, snapshot.corpus.store
        self.annotator = annotator
        self._texts = ["text", *["question"] * annotator.reads_question] * branch.publishes_text
        self._stored = ["tokens", "flags", "raw", *annotator.details]
        self._combination = (
            combination_for(snapshot) if branch.split_as and isinstance(annotator, LevelGrader) else None
        )
        self._reviews = every_review(store, annotator.scale) if isinstance(annotator, Grader) else None

    @property
    def reviewed_until(self) -> datetime | None:
        return None if self._reviews is None else self._reviews.select(pl.max("reviewed_at")).item()

    def digest(self, bundle: Bundle) -> str:
        """Of all that its files' bytes depend on."""
        days, reviews = [lot.day for lot in bundle.lots.values()], self._reviews
        made = (
            [] if reviews is None else reviews.filter(pl.col("day").is_in(days))["reviewed_at"].to_physical().to_list()
        )
        rows = [[key, lot.digest] for key, lot in bundle.lots.items()]
        return hash_settings([self._shape, bundle.group, bundle.numbers.start, len(bundle.numbers), rows, made])

    def tables(self, bundles: list[Bundle], scratch: Path) -> Iterator[tuple[Bundle, int, str, pa.Table]]:
        """Each file's bundle, number, stem and rows."""
        if not bundles:
            return
        with Spill(scratch) as spill:
            rows = self._published([key for bundle in bundles for key in bundle.lots], spill)
            for bundle, number, some in (_in_shuffled_files if self._branch.shuffles else _in_dated_files)(
                rows, bundles
            ):
                yield bundle, number, some["stem"][0], self._table(some, spill.take(some["spilled"].to_numpy()))

    @cached_property
    def _shape(self) -> list[object]:
        """With the schema of no rows, so that a new column or type rewrites every file."""
        results, corpus = self._snapshot.results, self._snapshot.corpus
        width = len(results.scan().head(1).collect()["raw"][0])
        with scratch_folder() as scratch, Spill(scratch) as spill:
            schema = self._table(self._published([], spill).collect(), np.zeros((0, width), np.float32)).schema
        pin, branch = self._pin, self._branch
        return [
            schema.to_string(truncate_metadata=False),
            branch.name,
            branch.language,
            pin.fingerprint,
            pin.label,
            pin.grading,
            self._disguise.protection.model_dump(exclude={"name_parts"}),
            self._disguise.level != "none" and self._disguise.language,
            self._shares,
            self._combination and asdict(self._combination),
            self._snapshot.checks.attempts,
            corpus.erasures.digest if has_copies(corpus.store) else "",  # an erased answer's copies have new originals
        ]

    def _published(self, lots: list[int], spill: Spill) -> Spool:
        """Their raw outputs wait in `spill`, since vectors are too wide to be sorted along."""

        def parked(results: pl.DataFrame) -> pl.DataFrame:
            spilled = spill.append(results["raw"].to_arrow() if results.height else None)
            details = {name: f"stored {name}" for name in self.annotator.details}
            results = with_expected(results) if self._combination else results
            return results.drop("raw").rename(details).with_columns(spilled=pl.Series(spilled))

        snapshot, store, where = self._snapshot, self._snapshot.corpus.store, in_lots(lots)
        own = [LOT, WORDING, WHOSE, pl.col("id").alias("stored_id"), row_size(self._branch, snapshot.results)]
        texts = snapshot.texts(where, *_SHOWN, *self._texts, *own)
        rows = settled(snapshot.with_results(texts, self._stored, parked))
        rows = with_copies(rows, store).map(
            lambda some: with_stem(some.filter(~pl.col("failed")), self._shares, store.secret)
        )
        rows = with_document_levels(rows, self._combination) if self._combination else rows
        return self._disguise.applied(rows, where, is_split=bool(self._branch.split_as))

    def _table(self, rows: pl.DataFrame, raw: Raw) -> pa.Table:
        if not np.isfinite(raw).all():
            raise GateError("A stored result is not finite. Nothing was published. Run with --recompute.")
        annotator = self.annotator
        names = [
            "id",
            *["document_id", "start", "end"] * bool(self._branch.split_as),
            "day",
            "source",
            "model",
            "duplicate_of",
        ]
        own = _columns(rows.with_columns(model=pl.lit(self._pin.label)).select(*names, *self._texts))
        said = rows.select(WITH_TEXT_FLAGS).to_series().to_arrow()
        details = {name: rows[f"stored {name}"].to_list() for name in annotator.details}
        own |= annotator.results(raw, rows["tokens"].to_arrow(), said, **details)
        own |= _columns(rows.select(DOCUMENT_COLUMNS if self._combination else []))
        own |= annotator.label_column(rows["label"].to_list())
        if self._reviews is not None:
            labels = rows.select("wording", id="stored_id").join(
                standing(self._reviews), on=["id", "wording"], how="left", maintain_order="left"
            )
            own["reviewed_label"] = annotator.label_column(labels["reviewed_label"].to_list())["label"]
        kept = rows.select(kept_values(self._keep)).select(pl.all().replace("", None))
        columns = {name: cells.to_arrow().cast(pa.string()) for name, cells in zip(self._keep, kept, strict=True)}
        # Erasure goes by document_id wherever a file has one, so that name is taken even with no `split`.
        table = pa.table(own | beside(columns, taken={*own, "document_id"}))
        return Provenance.of(annotator, self._pin.label).stamp(table)


def _columns(rows: pl.DataFrame) -> dict[str, pa.Array]:
    return {
        each.name: each.to_arrow().cast(pa.string()) if each.dtype == pl.String else each.to_arrow() for each in rows
    }


def _in_dated_files(rows: Spool, bundles: list[Bundle]) -> Iterator[tuple[Bundle, int, pl.DataFrame]]:
    """By arrival first, so that a late text changes only its period's last file."""
    ranks = {key: f"{rank:09}" for rank, key in enumerate(key for bundle in bundles for key in bundle.lots)}
    files = [(bundle, number) for bundle in bundles for number in bundle.numbers]
    start = pl.col("start").fill_null(0).cast(pl.String).str.zfill(6)
    place = pl.concat_str(pl.col("lot").replace_strict(ranks), "document_id", pl.lit("\0"), start)
    ordered = in_order(rows.map(lambda some: some.with_columns(place=place)), "place")
    for index, some in cut_at(ordered, file_ends(bundles), "bytes"):
        yield from ((*files[index], of_one_split) for of_one_split in some.partition_by("stem"))


def _in_shuffled_files(rows: Spool, bundles: list[Bundle]) -> Iterator[tuple[Bundle, int, pl.DataFrame]]:
    """Each split is shuffled by itself."""
    (bundle,) = bundles
    for stem in sorted({stem for some in rows for stem in some["stem"].unique()}):
        own = rows.filter(pl.col("stem") == stem)
        count = math.ceil(len(bundle.numbers) * own.height / rows.height)
        yield from ((bundle, *file) for file in cut_at(shuffled(own), even_ends(own.height, count)))


def dataset_tables(pipeline: Pipeline, annotator: str | None = None) -> Iterator[pa.Table]:
    """All of an annotator's rows that are ready, as they would be published."""
    with viewable(pipeline) as pipeline, scratch_folder() as scratch:
        branch, corpus = pipeline.branch(annotator), Corpus(Store(pipeline, read_only=True))
        pin = pin_model(branch, corpus.store)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        bundles = bundles_of(tally_of(branch, pin, snapshot, save=False), pipeline.today, shuffles=branch.shuffles)
        rows = Rows(pipeline, branch, pin, snapshot, Disguise(pipeline, corpus))
        for *_, stem, table in rows.tables(bundles, scratch):
            yield table if stem == UNSPLIT else table.append_column(_free_name(table), pa.repeat(stem, len(table)))


def _free_name(table: pa.Table) -> str:
    """For the column that a flat file has in the place of splits."""
    return "dataset_split" if "split" in table.column_names else "split"
