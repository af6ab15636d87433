"""One store owns a destination. Each commit carries a ticket, and the store remembers those that it gave out."""

from enum import Enum, auto
from secrets import token_hex
from typing import Any

import polars as pl

from cefrflow.config.settings import Publish
from cefrflow.corpus.purge import GONE
from cefrflow.corpus.redaction import erasures_of
from cefrflow.corpus.texts import every_text
from cefrflow.errors import PublishError
from cefrflow.pseudonyms.spans import is_weaker
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import CARD, Owner
from cefrflow.publishing.memory import last_built
from cefrflow.publishing.rewriting import Copy
from cefrflow.store.marks import Mark
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store

_KEY = "tickets"
_TICKETS_REMEMBERED = 1000


class Writer(Enum):
    """Who made a destination's last commit."""

    NOBODY = auto()
    THIS_STORE = auto()
    A_LATER_STATE = auto()  # of this store, which has since been restored or copied
    UNSTATED = auto()  # a manifest of format 1, or none
    ANOTHER_STORE = auto()


def writer_of(store: Store, head: Head) -> Writer:
    if head.manifest is None:
        return Writer.UNSTATED if head.our_files else Writer.NOBODY
    owner = head.manifest.owner
    if owner is None:
        return Writer.UNSTATED if head.manifest.pipeline == store.place.name else Writer.ANOTHER_STORE
    if (owner.store, owner.key) != (store.id, store.key_id):
        return Writer.ANOTHER_STORE
    return (
        Writer.THIS_STORE if [owner.counter, owner.ticket] in (store.state.read(_KEY) or []) else Writer.A_LATER_STATE
    )


def may_publish(store: Store, copy: Copy) -> bool:
    """A dataset that names no store goes to one that knows every id in it."""
    writer = writer_of(store, copy.head)
    if writer is not Writer.UNSTATED:
        return writer in (Writer.NOBODY, Writer.THIS_STORE)
    if copy.head.manifest is None and last_built(store).adopted:  # there was no manifest to say so in
        return True
    known = Spool(every_text(some).select("id") for some in store.answers().frames())
    erased = pl.Series(list(store.noted(GONE)), dtype=pl.String).implode()
    unknown = Spool(copy.rows(path).select("id", "document_id") for path in copy.head.our_files)
    is_erased = pl.col("id").is_in(erased) | pl.col("document_id").is_in(erased)
    return not (unknown.height and unknown.join(known, ["id"], "anti").filter(~is_erased).height)


def require_ownership(store: Store, copy: Copy) -> None:
    if not may_publish(store, copy):
        raise PublishError(
            f"{written_by(store, copy.destination, copy.head)} Nothing was published. Restore the store that wrote it, "
            f"or publish elsewhere. Or let this store take it over: `cefrflow adopt {store.place.name}` first lists "
            "the rows that would be lost."
        )


def written_by(store: Store, destination: Destination, head: Head) -> str:
    """For a dataset that this store may not publish to."""
    writer = writer_of(store, head)
    if writer is Writer.A_LATER_STATE:
        return f"{destination.name} was last written by a later state of this store, which must be a backup or a copy."
    if writer is Writer.UNSTATED or not head.manifest:
        return f"{destination.name} has rows that this store does not know."
    if (pipeline := head.manifest.pipeline) != store.place.name:
        return f"{destination.name} belongs to the pipeline {pipeline}."
    return f"{destination.name} was written by another store."


def require_fit_destination(destination: Destination, head: Head, settings: Publish) -> None:
    if head.public and not settings.public:
        raise PublishError(f"{destination.name} is public. Make it private, or set publish.public to true.")
    if settings.public and settings.repo and head.weakest and is_weaker(head.weakest, settings.protection):
        raise PublishError(
            f"{destination.name} has held text with pseudonymize: {head.weakest}, and a repo's history keeps what it "
            f"once held, so it cannot be public with {settings.protection}. Nothing was published. Name a new repo in "
            f"publish.repo, and keep this one private. If {head.weakest} is enough, say so in publish.pseudonymize."
        )
    if CARD in head.paths and not (head.manifest or head.our_files):
        raise PublishError(
            f"{destination.name} has a {CARD} that cefrflow did not write, and will not replace. "
            "Rename or delete it, or publish elsewhere."
        )


def next_owner(store: Store, head: Head) -> Owner:
    """Noted before the commit is made, since a crash just after it must not make the store look out of date."""
    there = head.manifest.owner.counter if head.manifest and head.manifest.owner else 0
    ticket = token_hex(8)

    def issued(saved: list[list[Any]] | None) -> list[list[Any]]:
        counter = 1 + max(there, saved[-1][0] if saved else 0)
        return [*(saved or []), [counter, ticket]][-_TICKETS_REMEMBERED:]

    return Owner(store=store.id, key=store.key_id, counter=store.state.update(_KEY, issued)[-1][0], ticket=ticket)


def marks_in(store: Store, head: Head) -> list[Mark]:
    """Those that this store can read."""
    return head.manifest.erased.get(store.key_id, []) if head.manifest else []


def marks_to_publish(store: Store, head: Head) -> dict[str, list[Mark]]:
    """None is ever dropped. Those under another key wait there for the store that has it."""
    ours = sorted({*marks_in(store, head), *erasures_of(store).marks}, key=repr)
    return (head.manifest.erased if head.manifest else {}) | ({store.key_id: ours} if ours else {})
