"""The rows of one config of a dataset: in order, and built a file at a time."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.languages import WITH_LANGUAGE_FLAG
from cefrflow.corpus.texts import WORDING, kept_values
from cefrflow.errors import GateError
from cefrflow.hashing import hash_settings
from cefrflow.models.annotator import Raw
from cefrflow.models.grader import Grader
from cefrflow.models.provenance import Provenance
from cefrflow.models.roles import beside
from cefrflow.publishing.layout import Bundle, bundles_of, file_ends
from cefrflow.publishing.ordering import cut_at, shuffled
from cefrflow.publishing.spill import Spill
from cefrflow.results.lots import row_size
from cefrflow.results.pin import Pin, pin_model
from cefrflow.results.snapshot import LOT, Snapshot, in_lots, settled
from cefrflow.results.tally import tally_of
from cefrflow.review.reviews import every_review, standing
from cefrflow.scratch import scratch_folder
from cefrflow.store.spool import Spool, in_order
from cefrflow.store.store import Store, viewable

_SHOWN = ("id", "start", "end", "day", "source", "label", "kept", "is_foreign")


class Rows:
    def __init__(self, pipeline: Pipeline, branch: Branch, pin: Pin, snapshot: Snapshot) -> None:
        self._keep, self._branch, self._pin, self._snapshot = pipeline.keep, branch, pin, snapshot
        annotator, store = pin.annotator, snapshot.corpus.store
        self._texts = ["text", *["question"] * annotator.reads_question] * branch.publishes_text
        self._stored = ["tokens", "flags", *annotator.stored]
        self._reviews = every_review(store, annotator.scale) if isinstance(annotator, Grader) else None

    def digest(self, bundle: Bundle) -> str:
        """Of all that its files' bytes depend on."""
        days, reviews = [lot.day for lot in bundle.lots.values()], self._reviews
        made = (
            [] if reviews is None else reviews.filter(pl.col("day").is_in(days))["reviewed_at"].to_physical().to_list()
        )
        rows = [[key, lot.digest] for key, lot in bundle.lots.items()]
        return hash_settings([self._shape, bundle.group, bundle.numbers.start, len(bundle.numbers), rows, made])

    def tables(self, bundles: list[Bundle], scratch: Path) -> Iterator[tuple[Bundle, int, pa.Table]]:
        """Each file's bundle, number and rows."""
        if not bundles:
            return
        ranks = {key: f"{rank:09}" for rank, key in enumerate(key for bundle in bundles for key in bundle.lots)}
        files = [(bundle, number) for bundle in bundles for number in bundle.numbers]
        with Spill(scratch) as spill:
            rows = self._published(in_lots(ranks), spill)
            if self._branch.shuffles:
                ordered = shuffled(rows)
            else:
                # By arrival first, so that a late text changes only its period's last file.
                start = pl.col("start").fill_null(0).cast(pl.String).str.zfill(6)
                place = pl.concat_str(pl.col("lot").replace_strict(ranks), "document_id", pl.lit("\0"), start)
                ordered = in_order(rows.map(lambda some: some.with_columns(place=place)), "place")
            weight = None if self._branch.shuffles else "bytes"
            for index, some in cut_at(ordered, file_ends(bundles), weight):
                yield *files[index], self._table(some, spill.take(some["spilled"].to_numpy()))

    @cached_property
    def _shape(self) -> list[str | None]:
        """With the schema of no rows, so that a new column or type rewrites every file."""
        results, nothing = self._snapshot.results, pl.lit(False)
        width = len(results.scan().head(1).collect()["raw"][0])
        with scratch_folder() as scratch, Spill(scratch) as spill:
            schema = self._table(self._published(nothing, spill).collect(), np.zeros((0, width), np.float32)).schema
        pin, branch = self._pin, self._branch
        return [
            schema.to_string(truncate_metadata=False),
            branch.name,
            branch.language,
            pin.fingerprint,
            pin.label,
            pin.grading,
        ]

    def _published(self, where: pl.Expr, spill: Spill) -> Spool:
        """Their raw outputs wait in `spill`, since vectors are too wide to be sorted along."""

        def parked(results: pl.DataFrame) -> pl.DataFrame:
            spilled = spill.append(results["raw"].to_arrow() if results.height else None)
            details = {name: f"stored {name}" for name in self._pin.annotator.details}
            return results.drop("raw").rename(details).with_columns(spilled=pl.Series(spilled))

        snapshot = self._snapshot
        texts = snapshot.texts(where, *_SHOWN, *self._texts, LOT, WORDING, row_size(self._branch, snapshot.results))
        return settled(snapshot.with_results(texts, self._stored, parked)).filter(~pl.col("failed"))

    def _table(self, rows: pl.DataFrame, raw: Raw) -> pa.Table:
        if not np.isfinite(raw).all():
            raise GateError("A stored result is not finite. Nothing was published. Run with --recompute.")
        annotator = self._pin.annotator
        names = ["id", *["document_id", "start", "end"] * bool(self._branch.split_as), "day", "source", "model"]
        shown = rows.with_columns(model=pl.lit(self._pin.label)).select(*names, *self._texts).to_arrow()
        own = {
            name: column.cast(pa.string()) if column.type == pa.large_string() else column
            for name, column in zip(shown.column_names, shown.columns, strict=True)
        }
        said = rows.select(WITH_LANGUAGE_FLAG).to_series().to_arrow()
        details = {name: rows[f"stored {name}"].to_list() for name in annotator.details}
        own |= annotator.results(raw, rows["tokens"].to_arrow(), said, **details)
        own |= annotator.label_column(rows["label"].to_list())
        if self._reviews is not None:
            labels = rows.select("id", "wording").join(
                standing(self._reviews), on=["id", "wording"], how="left", maintain_order="left"
            )
            own["reviewed_label"] = annotator.label_column(labels["reviewed_label"].to_list())["label"]
        kept = rows.select(kept_values(self._keep)).select(pl.all().replace("", None))
        columns = {name: cells.to_arrow().cast(pa.string()) for name, cells in zip(self._keep, kept, strict=True)}
        # Erasure goes by document_id wherever a file has one, so that name is taken even with no `split`.
        table = pa.table(own | beside(columns, taken={*own, "document_id"}))
        return Provenance.of(annotator, self._pin.label).stamp(table)


def dataset_tables(pipeline: Pipeline, annotator: str | None = None) -> Iterator[pa.Table]:
    """All of an annotator's rows that are ready, as they would be published."""
    with viewable(pipeline) as pipeline, scratch_folder() as scratch:
        branch, corpus = pipeline.branch(annotator), Corpus(Store(pipeline, read_only=True))
        pin = pin_model(branch, corpus.store)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        bundles = bundles_of(tally_of(branch, pin, snapshot, save=False), pipeline.today, shuffles=branch.shuffles)
        yield from (table for *_, table in Rows(pipeline, branch, pin, snapshot).tables(bundles, scratch))
