"""Lets a store take over a dataset that another store, or a later state of this one, wrote."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.changed_files import Queries
from cefrflow.corpus.corpus import STANDS, Corpus
from cefrflow.corpus.purge import GONE, catch_up
from cefrflow.corpus.unread import unread_rows
from cefrflow.errors import PublishError
from cefrflow.hub.client import with_retries
from cefrflow.publishing.destination import Head
from cefrflow.publishing.memory import note_adoption
from cefrflow.publishing.ownership import (
    Writer,
    marks_in,
    marks_to_publish,
    may_publish,
    next_owner,
    writer_of,
    written_by,
)
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.strangers import are_erased, held_rows, strangers, without_heirs
from cefrflow.publishing.whereabouts import destination_of, note_dataset
from cefrflow.publishing.withdrawal import Finder
from cefrflow.scratch import scratch_folder
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store


@dataclass(frozen=True)
class Adoption:
    head: Head
    why: str
    lost: pl.DataFrame  # `id`, `day` and `text` of the rows that neither the store nor the sources have
    has_unreadable_marks: bool


def propose_adoption(pipeline: Pipeline, queries: Queries | None = None) -> Adoption | None:
    """None if none is needed. The dataset stays as it is. Its marks of erasure are taken over in any case."""
    store, destination = Store(pipeline), destination_of(pipeline)
    head = with_retries(destination.head)
    store.shared.add(marks_in(store, head))
    catch_up(store)
    with scratch_folder() as scratch:
        copy = Copy(destination, head, scratch, store.secret)
        if with_retries(lambda: may_publish(store, copy)):
            return None
        unread = unread_rows(pipeline, store, queries or {}).rows
        held = held_rows(corpus := Corpus(store), STANDS, unread)
        found = with_retries(lambda: Spool(strangers(copy, head.our_files, held)))
    gone = store.noted(GONE)
    rows = Spool(some.filter(~are_erased(some, corpus.erasures, gone)) for (some,) in aligned("answer", found))
    # Configs repeat each other's rows.
    rows = Spool(some.sort("text", nulls_last=True).unique("id", keep="first") for (some,) in aligned("answer", rows))
    if writer_of(store, head) is not Writer.A_LATER_STATE:  # another store's ids may differ for the same texts
        rows = without_heirs(rows, held)
    lost = pl.concat(some.select("id", "day", "text") for some in rows).sort("day", "id")
    marks, owner = (head.manifest.erased, head.manifest.owner) if head.manifest else ({}, None)
    # An owner with this store's key has had the erasures under any other key repeated already.
    has_unreadable_marks = bool(marks.keys() - {store.key_id}) and not (owner and owner.key == store.key_id)
    return Adoption(head, written_by(store, destination, head), lost, has_unreadable_marks)


def adopt(pipeline: Pipeline, adoption: Adoption) -> None:
    """Erased rows leave at once. The lost ones stay until the next publish replaces the dataset whole."""
    store, destination = Store(pipeline), destination_of(pipeline)
    owner = next_owner(store, adoption.head)

    def attempt(scratch: Path) -> None:
        head = destination.head()
        if head.manifest and head.manifest.owner == owner:  # it landed, though the Hub reported a failure
            return
        if (head.manifest, head.our_files) != (adoption.head.manifest, adoption.head.our_files):
            raise PublishError(
                f"{destination.name} was published to just now. Stop the other store, and adopt it again."
            )
        note_adoption(store)
        if head.manifest:
            copy = Copy(destination, head, scratch, store.secret)
            manifest = copy.less_rows(head.manifest, Finder(store).search(copy).erased)
            manifest = manifest.model_copy(update={"owner": owner, "erased": marks_to_publish(store, head)})
            note_dataset(
                store, destination, head, manifest, destination.replace(head, manifest, scratch, "Adopt the dataset")
            )

    with scratch_folder() as scratch:
        with_retries(lambda: attempt(scratch))
