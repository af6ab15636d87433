"""Erases texts from one pipeline's tables and datasets. Safe to run again if it was interrupted."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.changed_files import Queries
from cefrflow.corpus.ledger import recorded_rows
from cefrflow.corpus.name_parts import remember_parts
from cefrflow.corpus.purge import purge_erased, resolve_marks
from cefrflow.corpus.redaction import Erasures
from cefrflow.corpus.unread import Unread, unread_rows
from cefrflow.errors import CefrflowError, some
from cefrflow.hashing import learner_hash
from cefrflow.hub.client import with_retries
from cefrflow.privacy.squash import refs_holding_erased, squash_history
from cefrflow.pseudonyms.ids import KeyedIds
from cefrflow.pseudonyms.learners import parts_of
from cefrflow.publishing.destination import Destination
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.ownership import Writer
from cefrflow.publishing.whereabouts import destination_of, every_destination
from cefrflow.publishing.withdrawal import Finder, Withdrawn, withdraw
from cefrflow.scratch import delete_abandoned_scratch
from cefrflow.store.identity import known_as
from cefrflow.store.marks import Mark, id_marks
from cefrflow.store.places import Place
from cefrflow.store.store import Store
from cefrflow.wording import plural


@dataclass
class Forgotten:
    texts: int
    source_files: list[str]
    published_rows: int = 0
    remarks: list[str] = field(default_factory=list)  # on what is left, as it should be
    unfinished: list[str] = field(default_factory=list)  # on what is left, and should not be


def record_erasure(
    pipeline: Pipeline | Place,
    ids: Sequence[str],
    learners: Sequence[str],
    spared: Collection[str] = (),
    queries: Queries | None = None,
) -> tuple[Erasures, Unread]:
    """From now on they are refused in every pipeline but the `spared`. Returns the marks of just what was named."""
    store = Store(pipeline)
    key = store.secrets[0]
    others = tuple(known_as(Place(pipeline.store, name), key) for name in sorted(spared))
    stored_ids = (KeyedIds(store.secret).stored_id(given.strip()) for given in ids)
    asked = {mark for given in stored_ids for mark in id_marks(given, store.id, key, others)}
    asked |= {Mark("learner", "", learner_hash(name, secret), others) for name in learners for secret in store.secrets}
    store.shared.add(asked)
    remember_parts(store, [part for name in learners for part in parts_of(name, store.secret)])
    resolve_marks(store)
    unread = Unread()
    if isinstance(pipeline, Pipeline) and (pipeline.enabled or store.ledger().files):
        with suppress(Exception):  # no trouble with a source may hold up an erasure
            # Only a name can show that two hashes under different secrets are one learner's.
            unread = unread_rows(pipeline, store, queries or {}, again=bool(ids and store.secrets[1:]))
    return Erasures(frozenset(asked), key, store.id), unread


def forget(
    pipeline: Pipeline | Place,
    ids: Sequence[str] = (),
    learners: Sequence[str] = (),
    *,
    squash: bool = False,
    spared: Collection[str] = (),
    taken: Collection[str] = (),
    queries: Queries | None = None,
) -> Forgotten:
    """An id is a row's or a document's. `taken` are the destinations that the config gives to other pipelines."""
    asked, unread = record_erasure(pipeline, ids, learners, spared, queries)
    store = Store(pipeline)
    purged = purge_erased(store)
    delete_abandoned_scratch()
    done = Forgotten(len(purged), sorted({*_files_holding(store, asked, purged), *unread.erased_in}))

    finder = Finder(store, unread.rows)
    current = destination_of(pipeline) if isinstance(pipeline, Pipeline) else None
    former = [each for each in every_destination(store) if each.name not in (*taken, current and current.name)]
    for destination in filter(None, (current, *former)):
        try:
            _erase_in(
                destination, finder, done, is_current=destination is current, squash=squash, by_learner=bool(learners)
            )
        except (CefrflowError, OSError) as error:
            done.unfinished.append(str(error))
    return done


def _files_holding(store: Store, asked: Erasures, purged: pl.Series) -> Iterator[str]:
    for rows in recorded_rows(store.ledger(), pl.col("present")):
        yield from rows.filter(asked.names(rows) | pl.col("document_id").is_in(purged.implode()))["name"].unique()


def _erase_in(
    destination: Destination, finder: Finder, done: Forgotten, *, is_current: bool, squash: bool, by_learner: bool
) -> None:
    found, name = withdraw(finder, destination, is_current=is_current), destination.name
    if is_current:
        done.published_rows = found.rows
    elif found.rows:
        done.remarks.append(f"Also erased {plural(found.rows, 'row')} from {name}, where it used to publish.")
    faults = list(_left_behind(found, name, finder.store.place.name, is_current=is_current, by_learner=by_learner))
    for release, own in found.releases.items():
        if own.rows:
            done.remarks.append(f"Also erased {plural(own.rows, 'row')} from the release {release}.")
        faults += _left_behind(own, f"{name}@{release}", "", is_current=False, by_learner=by_learner)
    done.unfinished += faults
    if found.writer is Writer.ANOTHER_STORE and is_current:
        said = done.unfinished if squash and isinstance(destination, HubRepo) else done.remarks
        said.append(f"{name} was written by another store or pipeline, and was left as it is, with its history.")
    if not isinstance(destination, HubRepo) or found.writer in (Writer.NOBODY, Writer.ANOTHER_STORE):
        return
    if not (squash and is_current) or faults:
        refs = f", and so may {some(others, 20)}" if (others := with_retries(destination.other_refs)) else ""
        remedy = "--squash removes it for good" if is_current else "Delete that repo, or publish there and use --squash"
        said = done.unfinished if squash else done.remarks
        said.append(f"The history of {name} still holds erased rows{refs}. {remedy}.")
        return
    squash_history(finder.store, destination)
    done.remarks.append(f"The history of {name} was squashed. Copies that people downloaded remain.")
    if holding := refs_holding_erased(finder, destination, by_learner=by_learner):
        refs = ", ".join(holding)
        done.unfinished.append(f"A squash leaves other refs. Delete these in {name}, which hold erased rows: {refs}.")


def _left_behind(found: Withdrawn, name: str, pipeline: str, *, is_current: bool, by_learner: bool) -> Iterator[str]:
    remedy = f"Use `cefrflow adopt {pipeline}` if it is needed, and run the pipeline" if is_current else "Delete it"
    if found.left_in:
        remedy_here = "Delete those files" if found.could_write else remedy
        yield f"{name} has erased rows in {some(found.left_in, 10)}, which this store did not write. {remedy_here}."
    if found.unknown and by_learner:
        rows = plural(found.unknown, "row")
        yield f"{name} has {rows} that this store does not know, and that may be the learner's. {remedy}."
