"""Brings the published dataset up to date with the store, in one commit or none."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import polars as pl
import pyarrow as pa

from cefrflow.annotators import ANNOTATORS
from cefrflow.config.settings import Pipeline
from cefrflow.errors import PublishError
from cefrflow.hashing import hash_settings
from cefrflow.hub_client import with_retries
from cefrflow.pipeline import gate
from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.dataset import COLUMN_NOTES, Dataset
from cefrflow.pipeline.last_publish import LastPublish, note_publish
from cefrflow.pipeline.pin import Pin, pin_model
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.erasure import erase_published
from cefrflow.publishing.folder import Folder
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.manifest import CARD, FORMAT_VERSION, About, Column, DataFile, Manifest
from cefrflow.publishing.notes import shift_note, shuffle_note
from cefrflow.publishing.parquet import write_part
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot


class Published(TypedDict):
    destination: str
    commit: str | None
    rows: int
    uploaded_bytes: int
    distribution: dict[str, int]
    notes: list[str]


def destination_of(pipeline: Pipeline) -> Destination:
    return HubRepo(pipeline.publish.repo) if pipeline.publish.repo else Folder(pipeline.folder)


def publish(pipeline: Pipeline) -> Published:
    store, destination = Store(pipeline), destination_of(pipeline)
    erased = store.erased()
    with TemporaryDirectory() as scratch:
        publisher = _Publisher(pipeline, store, destination, Path(scratch))
        published = with_retries(publisher.attempt)
    if link := published["commit"] or publisher.found:
        last = LastPublish(destination=destination.name, link=link, rows=published["rows"])
        note_publish(store, last, committed=bool(published["commit"]))
    # A `forget` that ran meanwhile could not see the rows that this commit was about to add.
    if (now_erased := store.erased()) != erased:
        erase_published(destination, now_erased.ids)
    current_summary(pipeline)  # counted now, so that the morning's first page need not wait
    return published


def check_destination(pipeline: Pipeline, destination: Destination, head: Head) -> None:
    if head.public and not pipeline.publish.public:
        raise PublishError(f"{destination.name} is public. Make it private, or set publish.public to true.")
    if head.manifest is None and CARD in head.paths:
        raise PublishError(
            f"{destination.name} has a {CARD} that cefrflow did not write, and will not replace. "
            "Rename or delete it, or publish elsewhere."
        )
    if head.manifest and head.manifest.about.pipeline != pipeline.name:
        raise PublishError(
            f"{destination.name} belongs to the pipeline {head.manifest.about.pipeline}. Publish elsewhere."
        )


class _Publisher:
    """Keeps what it has built and sent from one attempt to the next."""

    def __init__(self, pipeline: Pipeline, store: Store, destination: Destination, scratch: Path) -> None:
        self.pipeline, self.store, self.destination, self.scratch = pipeline, store, destination, scratch
        self.built: dict[str, DataFile] = {}
        self.columns: list[Column] = []
        self.sent: tuple[Manifest, Published] | None = None
        self.found: str | None = None  # a link to the dataset that was there

    def attempt(self) -> Published:
        # The head is read before the store, so that an older snapshot can never be committed over a newer one.
        head = self.destination.head()
        if self.sent and self.sent[0] == head.manifest:  # it landed, though the Hub reported a failure
            return self.sent[1] | {"commit": self.destination.link(head)}
        check_destination(self.pipeline, self.destination, head)
        self.found = self.destination.link(head) if head.manifest else None
        pin = pin_model(self.pipeline.annotator, self.store)
        snapshot = pin.snapshot(self.store)
        old, about = head.manifest, self._about(pin)
        made_from = self._made_from(pin, snapshot)
        if old and (old.made_from, old.about) == (made_from, about) and head.paths >= {CARD, *old.paths}:
            return self._report(old, [])
        gate.check_results(self.pipeline, snapshot)
        if old and (waiting := self._awaiting_new_model(old, snapshot)):
            return self._report(
                old, [f"The model has changed. The old dataset stays while {waiting} of its texts are pending."]
            )
        dataset = Dataset(self.pipeline, pin, snapshot)
        if old is None and dataset.rows.is_empty():
            return self._report(None, ["There is nothing to publish yet."])
        gate.check_removal(self.pipeline, old.rows if old else 0, dataset.rows.height)

        files = self._files(dataset, head)
        columns = self.columns or (old.columns if old else [])
        manifest = Manifest(about=about, columns=columns, files=files, made_from=made_from)
        report = self._report(manifest, [note for note in (shift_note(old, manifest), shuffle_note(manifest)) if note])
        report["uploaded_bytes"] = sum(file.size for file in files if file.path not in head.paths)
        self.sent = manifest, report
        message = f"Publish {manifest.rows:,} rows from {pin.label}"
        return report | {"commit": self.destination.replace(head, manifest, self.scratch, message)}

    def _made_from(self, pin: Pin, snapshot: Snapshot) -> str:
        stored = [snapshot.text_table.contents, snapshot.result_table.contents, snapshot.review_table.contents]
        erased = [sorted(snapshot.erased.ids), sorted(snapshot.erased.learners)]
        return hash_settings([FORMAT_VERSION, stored, erased, repr(self.pipeline), pin.grading])

    def _awaiting_new_model(self, old: Manifest, snapshot: Snapshot) -> int:
        if old.about.fingerprint == snapshot.fingerprint:
            return 0
        before = Snapshot(self.store, old.about.fingerprint, reads_question=ANNOTATORS[old.about.kind].reads_question)
        # Without the old results there is no telling which texts were published, so all of them count.
        had = before.settled.lazy() if before.settled.height else snapshot.current
        return had.select("document_id").join(snapshot.settled.lazy(), on="document_id", how="anti").collect().height

    def _files(self, dataset: Dataset, head: Head) -> list[DataFile]:
        there = {
            file.digest: file for file in (head.manifest.files if head.manifest else ()) if file.path in head.paths
        }
        parts = dataset.parts()
        missing = [part for part in parts if part.digest not in there and part.digest not in self.built]
        counted = self.pipeline.annotator.counted_column
        for part, table in zip(missing, dataset.tables(missing, self.scratch), strict=True):
            self.columns = self._columns(table.schema)
            self.built[part.digest] = write_part(
                table, self.scratch, group=part.group, number=part.number, digest=part.digest, counted=counted
            )
        return [there.get(part.digest) or self.built[part.digest] for part in parts]

    def _columns(self, schema: pa.Schema) -> list[Column]:
        notes = COLUMN_NOTES | self.pipeline.annotator.column_notes
        return [
            Column(name=field.name, type=_spelled(field.type), note=notes.get(field.name, "Kept from the input"))
            for field in schema
        ]

    def _about(self, pin: Pin) -> About:
        stated = (
            self.store.files()
            .scan()
            .group_by("source")
            .agg(pl.col("licenses").list.explode().drop_nulls().unique().sort())
        )
        annotator = self.pipeline.annotator
        return About(
            pipeline=self.pipeline.name,
            kind=annotator.kind,
            fingerprint=pin.fingerprint,
            models=pin.models,
            settings=annotator.defining_settings(),
            method=annotator.method,
            counted_column=annotator.counted_column,
            shuffled=self.pipeline.shuffles,
            licenses={source: names for source, names in sorted(stated.collect().rows()) if names},
        )

    def _report(self, manifest: Manifest | None, notes: list[str]) -> Published:
        return Published(
            destination=self.destination.name,
            commit=None,
            rows=manifest.rows if manifest else 0,
            uploaded_bytes=0,
            distribution=manifest.total("values") if manifest else {},
            notes=notes,
        )


def _spelled(kind: pa.DataType) -> str:
    if pa.types.is_fixed_size_list(kind):
        return f"{_spelled(kind.value_type)}[{kind.list_size}]"
    if pa.types.is_list(kind):
        return f"list of {_spelled(kind.value_type)}"
    return {"float": "float32", "date32[day]": "date"}.get(str(kind), str(kind))
