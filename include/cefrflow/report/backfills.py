"""The backfills that a report starts, and how far one has come."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import polars as pl
from pydantic import BaseModel, ConfigDict, model_validator

from cefrflow.report.runs import Run
from cefrflow.store.store import Store


class Backfill(BaseModel):
    """The DAG's params. The days are the config's, and both are included."""

    model_config = ConfigDict(extra="forbid")

    first_day: date
    last_day: date
    recompute: bool = False

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.first_day > self.last_day:
            raise ValueError("first_day is after last_day")
        return self


@dataclass(frozen=True)
class Progress:
    run: Run
    planned: int  # texts with the same words count once
    done: int


def progress_of(run: Run, store: Store) -> Progress:
    """From the results, which a shard commits long before it ends."""
    planned = done = 0
    for entry in run.entries:
        shards = entry.result["shards"] if entry.step == "plan" and entry.result else []
        planned += sum(shard["texts"] for shard in shards)
        is_fresh = pl.col("computed_at") > int(entry.started.timestamp() * 1e9)
        done += sum(store.results(each).count(is_fresh) for each in {shard["fingerprint"] for shard in shards})
    return Progress(run, planned, min(done, planned))
