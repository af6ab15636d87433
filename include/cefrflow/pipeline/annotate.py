"""Runs the model over one shard, committing as it goes so that a retry resumes."""

import time
from collections.abc import Callable
from itertools import chain
from typing import TypedDict

import numpy as np
import polars as pl
import pyarrow as pa

from cefrflow.annotators.annotator import FLAGS_TYPE, fixed_lists
from cefrflow.annotators.loaded import Loaded, Scores
from cefrflow.config.settings import Pipeline
from cefrflow.errors import ModelError, TransientError
from cefrflow.pipeline.model_copies import fetch_model, worker_pin
from cefrflow.pipeline.pin import Pin
from cefrflow.pipeline.plan import Shard, still_pending
from cefrflow.store.erasing import purge_unused
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import retrying
from cefrflow.store.views import latest_stamp

COMMIT_SECONDS = 30
_COMMIT_BYTES = 128 << 20
_TEXTS_AT_A_TIME = 5000


class Annotated(TypedDict):
    texts: int
    tokens: int
    seconds: float
    hardware: str | None


def annotate(pipeline: Pipeline, shard: Shard, on_progress: Callable[[int], object] = lambda _count: None) -> Annotated:
    store = Store(pipeline)
    pin = worker_pin(pipeline.annotator, store)
    require_planned_model(pin, shard)
    snapshot = pin.snapshot(store)
    pending = still_pending(snapshot, shard).select("input", "text", "question")
    todo = Spool(chain([pending.clear().collect()], pending.collect_batches(chunk_size=_TEXTS_AT_A_TIME)))
    count = pl.concat(rows["input"] for rows in todo).n_unique()
    on_progress(max(0, shard["texts"] - count))
    if not count:
        return Annotated(texts=0, tokens=0, seconds=0, hardware=None)

    model = pin.annotator.load(fetch_model(pin, store).checkpoints)
    after = worker_pin(pipeline.annotator, store)
    require_planned_model(after, shard)
    if after.stamps != pin.stamps:
        raise TransientError("The model's folder was written to while it was loading.")
    started = time.monotonic()
    tokens = sum(_compute(model, rows.unique("input"), store, shard, on_progress) for (rows,) in aligned("input", todo))
    if store.erasures() != snapshot.erasures:  # some of these results may be of texts that are gone
        purge_unused(store)
    seconds = round(time.monotonic() - started, 2)
    return Annotated(texts=count, tokens=tokens, seconds=seconds, hardware=model.described)


def _compute(
    model: Loaded, texts: pl.DataFrame, store: Store, shard: Shard, on_progress: Callable[[int], object]
) -> int:
    """Returns the number of tokens."""
    inputs, last_commit, tokens = texts["input"].to_list(), time.monotonic(), 0
    waiting: list[Scores] = []
    for scores in model.score(texts["text"].to_list(), texts["question"].to_list()):
        waiting.append(scores)
        tokens += sum(scores.tokens)
        on_progress(len(scores.rows))
        if (
            time.monotonic() - last_commit >= COMMIT_SECONDS
            or sum(batch.raw.nbytes for batch in waiting) >= _COMMIT_BYTES
        ):
            commit_results(store, shard, inputs, waiting)
            waiting, last_commit = [], time.monotonic()
    if waiting:
        commit_results(store, shard, inputs, waiting)
    return tokens


def require_planned_model(pin: Pin, shard: Shard) -> None:
    if pin.fingerprint != shard["fingerprint"]:
        raise ModelError("The model or its settings changed after this run was planned. Start a new run.")


def commit_results(store: Store, shard: Shard, inputs: list[str], batches: list[Scores]) -> None:
    raw = np.concatenate([batch.raw for batch in batches])
    rows = pa.table(
        {
            "fingerprint": pa.repeat(shard["fingerprint"], len(raw)),
            "input": [inputs[row] for batch in batches for row in batch.rows],
            "tokens": [count for batch in batches for count in batch.tokens],
            "flags": pa.array([said for batch in batches for said in batch.flags], FLAGS_TYPE),
            "failed": ~np.isfinite(raw).all(axis=1),
            "raw": fixed_lists(raw),
        }
    )

    def transaction() -> None:
        results = store.results()
        # Later than every stored result and than its plan, whatever this worker's clock says.
        computed_at = max(time.time_ns(), latest_stamp(results) + 1, shard["computed_after"] + 1)
        results.append(pl.DataFrame(rows).with_columns(computed_at=pl.lit(computed_at, pl.Int64)))

    retrying(transaction)
