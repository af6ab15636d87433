"""Divides the pending texts into shards."""

import math
from collections.abc import Sequence
from datetime import date
from itertools import chain
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import ConfigError, ModelError, some
from cefrflow.results.model_copies import share_model
from cefrflow.results.pin import Pin, pin_model
from cefrflow.results.snapshot import Snapshot, arrival_of, in_lots
from cefrflow.results.tally import tally_of
from cefrflow.store.journal import Journal
from cefrflow.store.spool import Spool, in_order
from cefrflow.store.store import Store

# Well under Airflow's limit of 1,024 mapped tasks.
_MOST_SHARDS = 256
# A shard pays for starting Python and loading the model, so a fast device needs large ones.
_LEAST_SHARD_SIZE, _SHARD_SECONDS = 20_000, 600
_RUNS_REMEMBERED = 30


class Shard(TypedDict):
    """A range of input hashes. It says where the work is and holds none of it, so it is small enough for XCom."""

    annotator: str
    fingerprint: str
    first_arrival: int
    last_arrival: int  # texts added later are another run's work
    first_day: str | None
    last_day: str | None
    computed_after: int
    first_input: str
    last_input: str
    texts: int


class Plan(TypedDict):
    model: str
    shards: list[Shard]
    note: str | None
    first_day: str | None
    last_day: str | None
    recompute: bool


def plan(
    pipeline: Pipeline,
    first_day: str | None = None,
    last_day: str | None = None,
    recompute: bool = False,
    alone: bool = False,
    annotator: str | None = None,
) -> Plan:
    """With no days, all that is pending. `recompute` takes the texts that have a result too.

    A run that is `alone` has no other worker to share with, so more shards would only load the model again.
    """
    if first_day and last_day and first_day > last_day:
        raise ConfigError(f"The first day, {first_day}, is after the last, {last_day}.")
    corpus, (first, last) = Corpus(Store(pipeline)), _bounds(first_day, last_day)
    models, shards, held = [], [], set[date]()
    for branch in pipeline.chosen(annotator):
        pin = pin_model(branch, corpus.store)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        tally = tally_of(branch, pin, snapshot)
        lots = [key for key, lot in tally.lots.items() if first <= lot.day <= last and (recompute or lot.pending)]
        after = tally.latest if recompute else 0
        pending = snapshot.pending(in_lots(lots), pl.lit(True), computed_after=after)
        inputs = Spool(rows.unique("input", maintain_order=True) for rows in in_order(pending, "input"))
        size = pipeline.shard_size or (inputs.height + 1 if alone else _paced_size(pipeline, pin.label, inputs.height))
        shards += [
            Shard(
                annotator=branch.name,
                fingerprint=pin.fingerprint,
                first_arrival=arrival_of(min(lots)),
                last_arrival=arrival_of(max(lots)),
                first_day=first_day,
                last_day=last_day,
                computed_after=after,
                first_input=first_input,
                last_input=last_input,
                texts=count,
            )
            for first_input, last_input, count in _ranges(inputs, min(math.ceil(inputs.height / size), _MOST_SHARDS))
        ]
        if inputs.height:
            share_model(pin, corpus.store, pipeline)
        models.append(pin.label)
        held |= {lot.day for lot in tally.lots.values()}
    is_empty = (first_day or last_day) and not any(first <= day <= last for day in held)
    note = _about_empty_days(held) if is_empty else None
    return Plan(
        model=", ".join(models), shards=shards, note=note, first_day=first_day, last_day=last_day, recompute=recompute
    )


def still_pending(snapshot: Snapshot, shards: Sequence[Shard], *columns: str) -> Spool:
    """Of shards from one plan."""
    one = shards[0]
    planned = pl.col("arrival").is_between(one["first_arrival"], one["last_arrival"])
    planned &= pl.col("day").is_between(*_bounds(one["first_day"], one["last_day"]))
    ranges = (pl.col("input").is_between(pl.lit(each["first_input"]), pl.lit(each["last_input"])) for each in shards)
    return snapshot.pending(planned, pl.any_horizontal(ranges), *columns, computed_after=one["computed_after"])


def require_planned_model(pin: Pin, shard: Shard) -> None:
    if pin.fingerprint != shard["fingerprint"]:
        raise ModelError("The model or its settings changed after this run was planned. Start a new run.")


def _ranges(inputs: Spool, count: int) -> list[tuple[str, str, int]]:
    """The first, the last and the number, for each of `count` even runs."""
    parts, done = [], 0
    for batch in inputs if count else ():
        shard = (pl.int_range(done, done := done + batch.height) * count // inputs.height).alias("shard")
        parts.append(batch.group_by(shard).agg(first=pl.min("input"), last=pl.max("input"), texts=pl.len()))
    joined = pl.concat(parts).group_by("shard").agg(pl.min("first"), pl.max("last"), pl.sum("texts")) if parts else None
    return [] if joined is None else joined.sort("shard").drop("shard").rows()


def _paced_size(pipeline: Pipeline, model: str, pending: int) -> float:
    """Ten minutes' work at the pace of this model's recent shards."""
    if pending <= _LEAST_SHARD_SIZE:
        return _LEAST_SHARD_SIZE
    entries = chain.from_iterable(Journal(pipeline).latest_runs(_RUNS_REMEMBERED))
    shards = [
        each.result for each in entries if each.step == "annotate" and each.result and each.result.get("model") == model
    ]
    texts, seconds = (sum(shard[counted] for shard in shards) for counted in ("texts", "seconds"))
    return float(max(_LEAST_SHARD_SIZE, _SHARD_SECONDS * texts / max(seconds, 1)))


def _bounds(first_day: str | None, last_day: str | None) -> tuple[date, date]:
    return date.fromisoformat(first_day or "0001-01-01"), date.fromisoformat(last_day or "9999-12-31")


def _about_empty_days(held: set[date]) -> str:
    if not held:
        return "No day holds any text yet."
    return (
        f"No text belongs to the days asked for. These days hold texts: {some(map(str, sorted(held)[::-1]), 10)}. "
        "A text's day is its date column, else the {day} in its path, else the day it first arrived."
    )
