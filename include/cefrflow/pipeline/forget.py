"""Erases texts from the store and the published dataset. Safe to run again if it was interrupted."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError
from cefrflow.hub_client import with_retries
from cefrflow.pipeline.last_publish import LastPublish, note_publish
from cefrflow.pipeline.publish import destination_of
from cefrflow.publishing.erasure import erase_published
from cefrflow.publishing.hub import HubRepo
from cefrflow.sources.documents import learner_hash
from cefrflow.store.erasing import purge_erased
from cefrflow.store.store import Erased, Store
from cefrflow.store.table import retrying
from cefrflow.store.views import file_rows


@dataclass(frozen=True)
class Forgotten:
    texts: int
    published_rows: int
    source_files: list[str]


def forget(
    pipeline: Pipeline, ids: Sequence[str] = (), learners: Sequence[str] = (), *, squash: bool = False
) -> Forgotten:
    """An id is a row's or a document's. Whatever is named is refused from now on, even if it is not stored yet."""
    if not (ids or learners) or not all(given.strip() for given in (*ids, *learners)):
        raise ConfigError("Say what to erase, with --id or --learner.")
    store = Store(pipeline)
    asked = Erased(
        frozenset(given.strip() for given in ids), frozenset(learner_hash(name, store.secret) for name in learners)
    )
    _refuse(store, asked)
    texts = (
        store.texts().scan().filter(asked.covers("id", "document_id")).select("id", "document_id", "learner").collect()
    )
    # Published rows name no learner, so the learner's ids are recorded before their texts go.
    theirs = texts.filter(pl.col("learner").is_in(list(asked.learners)))["document_id"]
    _refuse(store, Erased(frozenset(theirs), frozenset()))
    held = asked.covers("document_id") | pl.col("document_id").is_in(texts["document_id"].to_list())
    files = (
        file_rows(store.files().scan().filter("present")).filter(held).select("name").unique().sort("name").collect()
    )
    purge_erased(store)

    destination = destination_of(pipeline)
    published_rows = erase_published(destination, store.erased().ids)
    if squash and isinstance(destination, HubRepo) and with_retries(destination.head).manifest:
        with_retries(destination.squash_history)
    if (published_rows or squash) and (head := with_retries(destination.head)).manifest:
        last = LastPublish(destination=destination.name, link=destination.link(head), rows=head.manifest.rows)
        note_publish(store, last, committed=True)
    return Forgotten(texts["id"].n_unique(), published_rows, files["name"].to_list())


def _refuse(store: Store, asked: Erased) -> None:
    known = store.erased()
    rows = [("id", value) for value in asked.ids - known.ids] + [
        ("learner", value) for value in asked.learners - known.learners
    ]
    if rows:
        retrying(lambda: store.erasures().append(pl.DataFrame(rows, ["kind", "value"], orient="row")))
