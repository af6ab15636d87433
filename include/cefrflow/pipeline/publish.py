"""Brings the published dataset up to date with the store, in one commit or none."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict

import polars as pl

from cefrflow.annotators import ANNOTATORS
from cefrflow.config.settings import Pipeline
from cefrflow.hashing import hash_settings
from cefrflow.hub_client import with_retries
from cefrflow.pipeline import gate
from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.dataset import Dataset
from cefrflow.pipeline.describing import about_dataset, described_columns, unwanted_columns
from cefrflow.pipeline.destinations import destination_of, note_dataset
from cefrflow.pipeline.ingest import today
from cefrflow.pipeline.last_publish import Built, last_built, note_built
from cefrflow.pipeline.ownership import (
    marks_in,
    marks_to_publish,
    next_owner,
    require_fit_destination,
    require_ownership,
)
from cefrflow.pipeline.pin import Pin, model_label, pin_model
from cefrflow.pipeline.unpublishing import Finder, has_rows_to_unpublish, unpublish
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import CARD, FORMAT_VERSION, Column, DataFile, Manifest
from cefrflow.publishing.notes import shift_note, shuffle_note, stray_note
from cefrflow.publishing.parquet import write_part
from cefrflow.publishing.rewriting import ROWS, Copy
from cefrflow.scratch import scratch_folder
from cefrflow.store.erasing import catch_up
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot


class Published(TypedDict):
    destination: str
    commit: str | None
    rows: int
    uploaded_bytes: int
    distribution: dict[str, int]
    notes: list[str]
    held_back: bool  # the old dataset stays until the pending texts are done


@dataclass(frozen=True)
class _Change:
    parent: Head
    manifest: Manifest | None
    built: Built | None = None
    notes: list[str] = field(default_factory=list)
    held_back: bool = False

    @property
    def is_needed(self) -> bool:
        old, new = self.parent.manifest, self.manifest
        if not (old and new and old.owner and self.parent.paths >= {CARD, *new.paths}):
            return True
        return (old.paths, old.about) != (new.paths, new.about) or bool(self.leftovers)

    @property
    def leftovers(self) -> dict[str, None]:
        """Files of ours that no manifest lists, and that would double rows."""
        listed = {path for manifest in (self.parent.manifest, self.manifest) if manifest for path in manifest.paths}
        return dict.fromkeys(() if self.held_back else set(self.parent.our_files) - listed)

    def landed_in(self, head: Head) -> bool:
        return bool(self.manifest and head.manifest and head.manifest.owner == self.manifest.owner)


def publish(pipeline: Pipeline) -> Published:
    store, destination = Store(pipeline), destination_of(pipeline)
    with scratch_folder() as scratch:
        publisher = _Publisher(pipeline, store, destination, scratch)
        published = with_retries(publisher.attempt)
    # A `forget` that ran meanwhile could not see the rows that this commit was about to add.
    if store.erasures() != publisher.snapshot.erasures:
        catch_up(store)
        unpublish(Finder(store), destination)
    current_summary(pipeline)  # counted now, so that the morning's first page need not wait
    return published


class _Publisher:
    """Keeps what it has built and sent from one attempt to the next."""

    snapshot: Snapshot

    def __init__(self, pipeline: Pipeline, store: Store, destination: Destination, scratch: Path) -> None:
        self.pipeline, self.store, self.destination, self.scratch = pipeline, store, destination, scratch
        self.built: dict[str, DataFile] = {}
        self.columns: list[Column] = []
        self.sent: _Change | None = None
        self.erasing_commit: str | None = None

    def attempt(self) -> Published:
        # The head is read before the store, so that an older snapshot can never be committed over a newer one.
        head = self.destination.head()
        if self.sent and self.sent.landed_in(head):  # though the Hub reported a failure
            return self._finish(self.sent, self.destination.link(head))
        change = self._plan(self._cleared(head))
        head = change.parent
        if change.manifest is None or not change.is_needed:
            return self._finish(change, None)
        owned = {"owner": next_owner(self.store, head), "erased": marks_to_publish(self.store, head)}
        manifest = change.manifest.model_copy(update=owned)
        self.sent = replace(change, manifest=manifest)
        message = f"Publish {manifest.rows:,} rows from {model_label(manifest.about.models)}"
        commit = self.destination.replace(head, manifest, self.scratch, message, change.leftovers)
        return self._finish(self.sent, commit)

    def _cleared(self, head: Head) -> Copy:
        """The dataset, if it is ours. Erased rows leave it first: neither the gate nor the model may delay that."""
        store, copy = self.store, Copy(self.destination, head, self.scratch)
        require_fit_destination(self.destination, head, may_be_public=self.pipeline.publish.public)
        store.shared.add(marks_in(store, head))
        catch_up(store)
        require_ownership(store, copy)
        if not has_rows_to_unpublish(store):
            return copy
        self.erasing_commit = unpublish(Finder(store), self.destination).commit
        return self._cleared(self.destination.head())

    def _plan(self, copy: Copy) -> _Change:
        head, store = copy.head, self.store
        pin, last = pin_model(self.pipeline.annotator, store), last_built(store)
        self.snapshot = snapshot = pin.snapshot(store)
        old, about, made_from = head.manifest, about_dataset(self.pipeline, store, pin), self._made_from(pin, snapshot)
        is_whole = old and set(old.paths) == set(last.paths.values()) <= head.paths
        if old and is_whole and (last.made_from, old.about) == (made_from, about):
            return _Change(head, old)
        gate.check_results(self.pipeline, snapshot)
        if old and (why := self._reason_to_wait(old, last)):
            thinned = copy.without(old, pl.DataFrame(schema=ROWS), unwanted_columns(self.pipeline, old.columns))
            return _Change(head, thinned, notes=[why], held_back=True)
        dataset = Dataset(self.pipeline, pin, snapshot)
        if dataset.rows.is_empty() and not (old or head.our_files):
            return _Change(head, None, notes=["There is nothing to publish yet."])
        files = self._files(dataset, head, last)
        manifest = Manifest(about=about, columns=self.columns or (old.columns if old else []), files=[*files.values()])
        if not last.adopted:
            gate.check_removal(self.pipeline, snapshot, dataset.rows, copy, manifest)
        built = Built(
            made_from=made_from,
            paths={digest: file.path for digest, file in files.items()},
            texts=hash_settings(snapshot.text_table.contents),
            fingerprint=pin.fingerprint,
            reads_question=pin.annotator.reads_question,
            on=today(self.pipeline),
        )
        notes = filter(None, [shift_note(old, manifest), shuffle_note(manifest)])
        return _Change(head, manifest, built, list(notes))

    def _finish(self, change: _Change, commit: str | None) -> Published:
        manifest = change.manifest
        if change.built:
            note_built(self.store, change.built)
        if manifest:
            note_dataset(self.store, self.destination, change.parent, manifest, commit)
        return Published(
            destination=self.destination.name,
            commit=commit or self.erasing_commit,
            rows=manifest.rows if manifest else 0,
            uploaded_bytes=manifest.size_beyond(change.parent.paths) if manifest else 0,
            distribution=manifest.total("values") if manifest else {},
            notes=[*change.notes, *filter(None, [stray_note(change.parent)])],
            held_back=change.held_back,
        )

    def _made_from(self, pin: Pin, snapshot: Snapshot) -> str:
        stored = [snapshot.text_table.contents, snapshot.result_table.contents, snapshot.review_table.contents]
        return hash_settings([FORMAT_VERSION, stored, snapshot.erasures.digest, repr(self.pipeline), pin.grading])

    def _reason_to_wait(self, old: Manifest, last: Built) -> str | None:
        snapshot = self.snapshot
        if old.about.fingerprint == snapshot.fingerprint and not last.adopted:
            return None
        before = Snapshot(self.store, old.about.fingerprint, reads_question=ANNOTATORS[old.about.kind].reads_question)
        # Without the old results there is no telling which texts were published, so all of them count.
        had = before.settled.lazy() if before.settled.height and not last.adopted else snapshot.current
        waiting = had.select("document_id").join(snapshot.settled.lazy(), on="document_id", how="anti").collect().height
        cause = "The dataset was adopted" if last.adopted else "The model has changed"
        return f"{cause}. The old dataset stays while {waiting} of its texts are pending." if waiting else None

    def _files(self, dataset: Dataset, head: Head, last: Built) -> dict[str, DataFile]:
        """By their digests."""
        there = {file.path: file for file in (head.manifest.files if head.manifest else ()) if file.path in head.paths}
        ready = {digest: there[path] for digest, path in last.paths.items() if path in there}
        parts = dataset.parts(list(there.values()))
        missing = [part for part in parts if part.digest not in ready and part.digest not in self.built]
        counted = self.pipeline.annotator.counted_column
        for part, table in zip(missing, dataset.tables(missing, self.scratch), strict=True):
            self.columns = described_columns(self.pipeline, table.schema)
            self.built[part.digest] = write_part(
                table, self.scratch, group=part.group, number=part.number, counted=counted
            )
        return {part.digest: ready.get(part.digest) or self.built[part.digest] for part in parts}
