"""The checks that stand between the store and the published dataset."""

from collections.abc import Sequence
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import GateError
from cefrflow.pipeline.annotate import require_planned_model
from cefrflow.pipeline.ingest import Ingested
from cefrflow.pipeline.pin import pin_model
from cefrflow.pipeline.plan import Shard, belongs_to
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot, file_rows

# Editing one document in a small dataset is not a mass removal.
_ALWAYS_REMOVABLE = 5
_UNCHANGED = "Nothing was published."


class Passed(TypedDict):
    sanitized: int
    failed: int


def gate(pipeline: Pipeline, ingested: Ingested | None = None, shards: Sequence[Shard] = ()) -> Passed:
    """Rejects are judged on what this run read, so an old bad file does not block later nights."""
    if ingested and ingested["rejected"] > pipeline.gate.max_rejected * ingested["rows"]:
        raise GateError(
            f"{ingested['rejected']} of the {ingested['rows']} rows or files just read were rejected, which is over "
            f"gate.max_rejected ({pipeline.gate.max_rejected:.0%}). {_UNCHANGED} `cefrflow status` gives the reasons. "
            "The next run publishes the rest, and so does `cefrflow publish`."
        )
    store = Store(pipeline)
    pin = pin_model(pipeline.annotator, store)
    snapshot = pin.snapshot(store)
    for shard in shards:
        require_planned_model(pin, shard)
    if undone := _undone(snapshot, shards):
        raise GateError(f"{undone} planned texts have neither a result nor a reject. {_UNCHANGED} Run it again.")
    _require_every_row_stored(store)
    return check_results(pipeline, snapshot)


def check_results(pipeline: Pipeline, snapshot: Snapshot) -> Passed:
    if snapshot.outcomes.filter(pl.col("sanitized") | pl.col("failed")).is_empty():
        return Passed(sanitized=0, failed=0)
    rows = snapshot.settled
    sanitized, failed = int(rows["sanitized"].sum()), int(rows["failed"].sum())
    if sanitized + failed > pipeline.gate.max_sanitized * rows.height:
        raise GateError(
            f"The model's output was not finite for {sanitized + failed} of {rows.height} texts, which is over "
            f"gate.max_sanitized ({pipeline.gate.max_sanitized:.0%}). {_UNCHANGED} Check the model and the GPU, then "
            "run with --recompute."
        )
    return Passed(sanitized=sanitized, failed=failed)


def check_removal(pipeline: Pipeline, published: int, remaining: int) -> None:
    if published - remaining > max(pipeline.gate.max_removed * published, _ALWAYS_REMOVABLE):
        raise GateError(
            f"The dataset would shrink from {published} rows to {remaining}, which is over gate.max_removed "
            f"({pipeline.gate.max_removed:.0%}). {_UNCHANGED} Restore the source or the store. If the removal is "
            "meant, set gate.max_removed to 1 for one run."
        )


def _undone(snapshot: Snapshot, shards: Sequence[Shard]) -> int:
    """The shards of one plan share their `computed_after`, so what is pending is worked out once for them all."""
    pending = {
        after: snapshot.pending(after).select("day", "revision", "input").collect()
        for after in {shard["computed_after"] for shard in shards}
    }
    return sum(pending[shard["computed_after"]].filter(belongs_to(shard)).height for shard in shards)


def _require_every_row_stored(store: Store) -> None:
    files, texts, erased = store.files(), store.texts(), store.erased()  # the order in which a race is harmless
    accepted = file_rows(files.scan().filter("present", pl.col("problem").is_null())).filter(
        pl.col("reason").is_null(), ~erased.covers("document_id")
    )
    stored = texts.scan().select("document_id")
    lost = accepted.select("document_id").join(stored, on="document_id", how="anti").collect()
    # Erasing a document's only sentence leaves no text of it either.
    emptied = {sentence.rpartition(":")[0] for sentence in erased.ids}
    if count := lost.filter(~pl.col("document_id").is_in(emptied)).height:
        raise GateError(
            f"{count} input rows are neither texts nor rejects in {store.root}. {_UNCHANGED} Restore the store."
        )
