"""Runs the model over one shard, committing as it goes so that a retry resumes."""

import time
from collections.abc import Callable
from typing import TypedDict

import numpy as np
import polars as pl
import pyarrow as pa

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.purge import purge_unused
from cefrflow.corpus.redaction import erasures_of
from cefrflow.errors import TransientError
from cefrflow.models.annotator import FLAGS_TYPE, Annotator, fixed_lists
from cefrflow.models.loaded import Loaded, Scores
from cefrflow.models.startup import load_model
from cefrflow.results.model_copies import fetch_model, worker_pin
from cefrflow.results.plan import Shard, require_planned_model, still_pending
from cefrflow.results.snapshot import Snapshot
from cefrflow.sources.batches import evened
from cefrflow.store.spool import SHARE_BYTES, Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import retrying

COMMIT_SECONDS = 30
_COMMIT_BYTES = 128 << 20


class Computed(TypedDict):
    model: str
    texts: int
    tokens: int
    seconds: float
    hardware: str | None


def annotate(pipeline: Pipeline, shard: Shard, on_progress: Callable[[int], object] = lambda _count: None) -> Computed:
    corpus, (branch,) = Corpus(store := Store(pipeline)), pipeline.chosen(shard["annotator"])
    pin = worker_pin(branch, store)
    require_planned_model(pin, shard)
    todo = still_pending(Snapshot.of(corpus, branch, pin.fingerprint), [shard], "text", "question")
    todo = Spool(rows.unique("input") for (rows,) in aligned("input", todo))
    on_progress(max(0, shard["texts"] - todo.height))
    if not todo.height:
        return Computed(model=pin.label, texts=0, tokens=0, seconds=0, hardware=None)

    model = load_model(pin.annotator, fetch_model(pin, store, pipeline))
    model.is_given_sentences = bool(branch.split_as)
    after = worker_pin(branch, store)
    require_planned_model(after, shard)
    if after.pinned != pin.pinned:
        raise TransientError("The model's folder was written to while it was loading.")
    started = time.monotonic()
    tokens = sum(_compute(model, rows, store, shard, on_progress) for rows in evened(todo, 2 * SHARE_BYTES))
    if erasures_of(store) != corpus.erasures:  # some of these results may be of texts that are gone
        purge_unused(store)
    seconds = round(time.monotonic() - started, 2)
    return Computed(model=pin.label, texts=todo.height, tokens=tokens, seconds=seconds, hardware=model.described)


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
            commit_results(store, model.annotator, shard, inputs, waiting)
            waiting, last_commit = [], time.monotonic()
    if waiting:
        commit_results(store, model.annotator, shard, inputs, waiting)
    return tokens


def commit_results(store: Store, annotator: Annotator, shard: Shard, inputs: list[str], batches: list[Scores]) -> None:
    raw = np.concatenate([batch.raw for batch in batches])
    rows = pa.table(
        {
            "input": [inputs[row] for batch in batches for row in batch.rows],
            "tokens": [count for batch in batches for count in batch.tokens],
            "flags": pa.array([said for batch in batches for said in batch.flags], FLAGS_TYPE),
            "failed": ~np.isfinite(raw).all(axis=1),
            "raw": fixed_lists(raw),
        }
        | {
            name: pa.array(
                [cell for batch in batches for cell in batch.details.get(name, [None] * len(batch.rows))], kind
            )
            for name, kind in annotator.details.items()
        }
    )

    def transaction() -> None:
        results = store.results(shard["fingerprint"], annotator.stored | annotator.details)
        # Later than every stored result and than its plan, whatever this worker's clock says.
        computed_at = max(time.time_ns(), results.greatest("computed_at") + 1, shard["computed_after"] + 1)
        results.append(pl.DataFrame(rows).with_columns(computed_at=pl.lit(computed_at, pl.Int64)))

    retrying(transaction)
