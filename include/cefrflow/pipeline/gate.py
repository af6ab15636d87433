"""The checks that stand between the store and the published dataset."""

import re
from collections.abc import Sequence
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import GateError
from cefrflow.marks import SENTENCE_SUFFIX
from cefrflow.pipeline.annotate import require_planned_model
from cefrflow.pipeline.ingest import Ingested
from cefrflow.pipeline.pin import pin_model
from cefrflow.pipeline.plan import Shard, belongs_to
from cefrflow.pipeline.published_rows import unaccounted
from cefrflow.publishing.manifest import Manifest
from cefrflow.publishing.rewriting import Copy
from cefrflow.sources.rows import WORDS
from cefrflow.store.erasures import answers, stored_rows
from cefrflow.store.schemas import MISREAD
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
    sanitized, failed, broke = (int(rows[name].sum()) for name in ("sanitized", "failed", "broke"))
    if sanitized + broke > pipeline.gate.max_sanitized * rows.height:
        raise GateError(
            f"The model's output was not finite for {sanitized + broke} of {rows.height} texts, which is over "
            f"gate.max_sanitized ({pipeline.gate.max_sanitized:.0%}). {_UNCHANGED} Check the model and the GPU, then "
            "run with --recompute."
        )
    return Passed(sanitized=sanitized, failed=failed)


def check_removal(pipeline: Pipeline, snapshot: Snapshot, rows: pl.DataFrame, copy: Copy, new: Manifest) -> None:
    """`rows` are those of the new dataset. Rows that are added do not make up for rows that are lost."""
    if (old := copy.head.manifest) is None:
        return
    allowed = max(pipeline.gate.max_removed * old.rows, _ALWAYS_REMOVABLE)
    shrinkage, staying = max(0, old.rows - new.rows), set(new.paths)
    leaving = [file for file in old.files if file.path in copy.head.paths and file.path not in staying]
    rewritten = sum(file.rows for file in leaving)
    if max(shrinkage, rewritten) <= allowed:
        return
    # What an earlier release misread was never the learner's text, and is no loss.
    misread = snapshot.text_table.scan().filter(status=MISREAD).select("document_id").collect()
    if shrinkage > allowed and misread.height:
        ids = (copy.rows(file.path).select("document_id") for file in leaving)
        shrinkage = max(0, shrinkage - sum(some.join(misread, on="document_id", how="semi").height for some in ids))
    # With `split`, an edit can take sentences from a document that stays. Without it, sentences may merge.
    lost = shrinkage if pipeline.split else 0
    if lost <= allowed < rewritten:
        left_out = snapshot.text_table.scan().join(rows.lazy(), on="document_id", how="anti").select(pl.len())
        if left_out.collect().item() + shrinkage > allowed:  # no more can be lost, so most nights download nothing
            published = pl.concat(copy.rows(file.path).select("document_id") for file in leaving)
            absent = published.join(rows, on="document_id", how="anti").join(misread, on="document_id", how="anti")
            lost = absent.height
            if lost > allowed and (built := [copy.scratch / path for path in staying - copy.head.paths]):
                written = rows.join(pl.read_parquet(built, columns=["id"]), on="id", how="semi")
                lost = _without_heirs(absent, written.join(published, on="document_id", how="anti"), snapshot)
    if lost > allowed:
        raise GateError(
            f"The dataset would lose {lost} rows in going from {old.rows} rows to {new.rows}, which is over "
            f"gate.max_removed ({pipeline.gate.max_removed:.0%}). {_UNCHANGED} Restore the source or the store. If the "
            "removal is meant, set gate.max_removed to 1 for one run."
        )


def _without_heirs(absent: pl.DataFrame, newcomers: pl.DataFrame, snapshot: Snapshot) -> int:
    """A document whose words come back under a new id is not lost. That follows from naming another column."""
    words = pl.concat(
        answers(some).select("document_id", "revision", text_hash=WORDS.hash())
        for some in stored_rows(snapshot.text_table)
    )
    words = words.sort("revision").unique("document_id", keep="last")
    heirs = words.join(newcomers, on="document_id", how="semi")
    lost = unaccounted(absent.unique().join(words, on="document_id", how="left"), newcomers, heirs)
    return absent.join(lost, on="document_id", how="semi").height


def _undone(snapshot: Snapshot, shards: Sequence[Shard]) -> int:
    """The shards of one plan share their `computed_after`, so what is pending is worked out once for them all."""
    pending = {
        after: snapshot.pending(after).select("day", "revision", "input").collect()
        for after in {shard["computed_after"] for shard in shards}
    }
    return sum(pending[shard["computed_after"]].filter(belongs_to(shard)).height for shard in shards)


def _require_every_row_stored(store: Store) -> None:
    files, texts = store.files(), store.texts()
    accepted = file_rows(files.scan().filter("present", pl.col("problem").is_null())).filter(pl.col("reason").is_null())
    lost = (
        accepted.select("document_id").join(texts.scan().select("document_id"), on="document_id", how="anti").collect()
    )
    # An erasure may have run since the files were opened.
    erased = {re.sub(SENTENCE_SUFFIX, "", row) for row in store.erased_ids()} if lost.height else set()
    if count := sum(document not in erased for document in lost["document_id"]):
        raise GateError(
            f"{count} input rows are neither texts nor rejects in {store.root}. {_UNCHANGED} Restore the store."
        )
