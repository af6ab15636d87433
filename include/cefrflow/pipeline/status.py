"""How a pipeline stands: what is pending, rejected and published."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError
from cefrflow.hub_client import with_retries
from cefrflow.pipeline.destinations import destination_of
from cefrflow.pipeline.ownership import Writer, writer_of, written_by
from cefrflow.pipeline.pin import pin_model
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot, rejects


@dataclass(frozen=True)
class Status:
    model: str
    texts: int
    pending_by_day: dict[date, int]
    rejects: pl.DataFrame
    published: str


def status(pipeline: Pipeline) -> Status:
    """A model or Hub that cannot be reached is part of the answer, not a reason to give none."""
    store = Store(pipeline, read_only=True)
    model, snapshot = _model_and_snapshot(pipeline, store)
    pending = snapshot.pending().group_by("day").len().sort("day").collect()
    texts = snapshot.current.select(pl.len()).collect().item()
    return Status(
        model,
        texts,
        dict(pending.rows()),
        rejects(store, snapshot.settled.filter("failed")),
        _published(pipeline, store, snapshot),
    )


def all_rejects(pipeline: Pipeline) -> pl.DataFrame:
    store = Store(pipeline, read_only=True)
    return rejects(store, _model_and_snapshot(pipeline, store)[1].settled.filter("failed"))


def _model_and_snapshot(pipeline: Pipeline, store: Store) -> tuple[str, Snapshot]:
    try:
        pin = pin_model(pipeline.annotator, store)
    except CefrflowError as error:
        return str(error), Snapshot.without_model(store)
    return pin.label, pin.snapshot(store)


def _published(pipeline: Pipeline, store: Store, snapshot: Snapshot) -> str:
    destination = destination_of(pipeline)
    try:
        head = with_retries(destination.look)
    except CefrflowError as error:
        return str(error)
    if writer_of(store, head) in (Writer.A_LATER_STATE, Writer.ANOTHER_STORE):
        return f"{written_by(store, destination, head)} See `cefrflow adopt {pipeline.name}`."
    if (manifest := head.manifest) is None:
        return f"nothing yet in {destination.name}"
    outdated = "" if manifest.about.fingerprint == snapshot.fingerprint else ", from an earlier model"
    return f"{manifest.rows:,} in {destination.name}{outdated}"
