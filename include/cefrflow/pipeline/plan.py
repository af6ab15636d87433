"""Divides the pending texts into shards."""

import math
from datetime import date
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError, some
from cefrflow.pipeline.model_copies import share_model
from cefrflow.pipeline.pin import pin_model
from cefrflow.store.journal import Journal
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot, latest_stamp

# Well under Airflow's limit of 1,024 mapped tasks.
_MOST_SHARDS = 256
# A shard pays for starting Python and loading the model, so a fast device needs large ones.
_LEAST_SHARD_SIZE, _SHARD_SECONDS = 20_000, 600
_RUNS_REMEMBERED = 30


class Shard(TypedDict):
    """A range of input hashes. It says where the work is and holds none of it, so it is small enough for XCom."""

    fingerprint: str
    revision: int  # texts added later are another run's work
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


def plan(
    pipeline: Pipeline,
    first_day: str | None = None,
    last_day: str | None = None,
    recompute: bool = False,
    alone: bool = False,
) -> Plan:
    """With no days, all that is pending. `recompute` takes the texts that have a result too.

    A run that is `alone` has no other worker to share with, so more shards would only load the model again.
    """
    if first_day and last_day and first_day > last_day:
        raise ConfigError(f"The first day, {first_day}, is after the last, {last_day}.")
    store = Store(pipeline)
    pin = pin_model(pipeline.annotator, store)
    snapshot = pin.snapshot(store)
    computed_after = latest_stamp(snapshot.result_table) if recompute else 0
    days = _within(first_day, last_day)
    inputs = snapshot.pending(computed_after).filter(days).select("input").unique().sort("input").collect()["input"]
    size = pipeline.shard_size or (len(inputs) + 1 if alone else _paced_size(pipeline, pin.label, len(inputs)))
    count = min(math.ceil(len(inputs) / size), _MOST_SHARDS)
    ranges = (inputs[len(inputs) * number // count : len(inputs) * (number + 1) // count] for number in range(count))
    shards = [
        Shard(
            fingerprint=pin.fingerprint,
            revision=snapshot.text_table.version,
            first_day=first_day,
            last_day=last_day,
            computed_after=computed_after,
            first_input=part[0],
            last_input=part[-1],
            texts=len(part),
        )
        for part in ranges
    ]
    if shards:
        share_model(pin, store)
    note = _about_empty_days(snapshot, days) if not shards and (first_day or last_day) else None
    return Plan(model=pin.label, shards=shards, note=note)


def still_pending(snapshot: Snapshot, shard: Shard) -> pl.LazyFrame:
    return snapshot.pending(shard["computed_after"]).filter(belongs_to(shard))


def belongs_to(shard: Shard) -> pl.Expr:
    return pl.all_horizontal(
        _within(shard["first_day"], shard["last_day"]),
        pl.col("revision") <= shard["revision"],
        pl.col("input").is_between(pl.lit(shard["first_input"]), pl.lit(shard["last_input"])),
    )


def _paced_size(pipeline: Pipeline, model: str, pending: int) -> float:
    """Ten minutes' work at the pace of this model's recent shards."""
    if pending <= _LEAST_SHARD_SIZE:
        return _LEAST_SHARD_SIZE
    texts, seconds = 0, 0.0
    for run in Journal(pipeline).latest_runs(_RUNS_REMEMBERED):
        if any(entry.step == "plan" and entry.result and entry.result["model"] == model for entry in run):
            for shard in (entry.result for entry in run if entry.step == "annotate" and entry.result):
                texts, seconds = texts + shard["texts"], seconds + shard["seconds"]
    return max(_LEAST_SHARD_SIZE, _SHARD_SECONDS * texts / max(seconds, 1))


def _within(first_day: str | None, last_day: str | None) -> pl.Expr:
    return pl.col("day").is_between(
        date.fromisoformat(first_day or "1900-01-01"), date.fromisoformat(last_day or "9999-12-31")
    )


def _about_empty_days(snapshot: Snapshot, asked: pl.Expr) -> str | None:
    days = snapshot.current.select("day").unique().sort("day", descending=True).collect()
    if days.filter(asked).height:
        return None
    if days.is_empty():
        return "No day holds any text yet."
    return (
        f"No text belongs to the days asked for. These days hold texts: {some(map(str, days['day']), 10)}. "
        "A text's day is its date column, else the {day} in its path, else the day it first arrived."
    )
