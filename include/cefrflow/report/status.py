"""How a pipeline stands: what is pending, rejected and published."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import CefrflowError
from cefrflow.hub.client import with_retries
from cefrflow.publishing.manifest import Manifest
from cefrflow.publishing.ownership import Writer, writer_of, written_by
from cefrflow.publishing.whereabouts import destination_of
from cefrflow.report.summary import all_rejects
from cefrflow.results.pin import UNPINNED, pin_model
from cefrflow.results.snapshot import Snapshot, in_lots, settled
from cefrflow.results.tally import tally_of
from cefrflow.store.store import Store, viewable


@dataclass(frozen=True)
class BranchStatus:
    model: str
    texts: int
    pending_by_day: dict[date, int]
    published: str | None  # None for the name model, which has no config


@dataclass(frozen=True)
class Status:
    branches: dict[str, BranchStatus]
    rejects: pl.DataFrame


def status(pipeline: Pipeline, *, asks_destination: bool = True) -> Status:
    """A model or Hub that cannot be reached is part of the answer, not a reason to give none."""
    with viewable(pipeline) as pipeline:
        corpus, branches, failed = Corpus(Store(pipeline, read_only=True)), {}, []
        published = _published(pipeline, corpus.store) if asks_destination else ""
        for name, branch in pipeline.computed.items():
            try:
                model = (pin := pin_model(branch, corpus.store)).label
            except CefrflowError as error:
                model, pin = str(error), None
            snapshot = Snapshot.of(corpus, branch, pin.fingerprint if pin else UNPINNED)
            tally, pending = tally_of(branch, pin, snapshot, save=False), Counter[date]()
            for lot in tally.lots.values():
                pending[lot.day] += lot.pending
            texts = sum(map(tally.total, ("done", "pending", "rejected")))
            said = _rows_in(pipeline, published, name, snapshot) if name in pipeline.branches else None
            branches[name] = BranchStatus(model, texts, dict(sorted((+pending).items())), said)
            faulty = snapshot.texts(in_lots(key for key, lot in tally.lots.items() if lot.failed))
            failed += [rows.filter("failed")["document_id"] for rows in settled(snapshot.with_results(faulty))]
        return Status(branches, all_rejects(corpus.store, failed))


def _published(pipeline: Pipeline, store: Store) -> Manifest | str:
    destination = destination_of(pipeline)
    try:
        head = with_retries(destination.look)
    except CefrflowError as error:
        return str(error)
    if writer_of(store, head) in (Writer.A_LATER_STATE, Writer.ANOTHER_STORE):
        return f"{written_by(store, destination, head)} See `cefrflow adopt {pipeline.name}`."
    return head.manifest or Manifest(pipeline=pipeline.name, configs=[])


def _rows_in(pipeline: Pipeline, published: Manifest | str, name: str, snapshot: Snapshot) -> str:
    if isinstance(published, str):
        return published
    where = pipeline.publish.repo or pipeline.folder
    if (subset := published.config(name)) is None:
        return f"nothing yet in {where}"
    return f"{subset.rows:,} in {where}" + ", from an earlier model" * (
        subset.about.fingerprint != snapshot.fingerprint
    )
