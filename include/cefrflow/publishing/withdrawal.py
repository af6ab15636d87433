"""Takes erased rows out of a published dataset, whatever the state of the model or the gate."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.ledger import recorded_rows
from cefrflow.corpus.purge import CUT, GONE
from cefrflow.errors import CefrflowError
from cefrflow.hashing import hash_text
from cefrflow.hub.client import with_retries
from cefrflow.publishing.destination import Destination
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.manifest import Manifest, is_loaded
from cefrflow.publishing.ownership import Writer, marks_to_publish, may_publish, next_owner, writer_of
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.strangers import are_erased, held_rows, strangers, without_heirs
from cefrflow.publishing.whereabouts import note_dataset
from cefrflow.scratch import scratch_folder
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store

_KEY = "unpublished"


@dataclass(frozen=True)
class Search:
    erased: pl.DataFrame
    unknown: int  # rows of ours that may be any learner's


@dataclass
class Withdrawn:
    writer: Writer = Writer.NOBODY
    could_write: bool = False
    commit: str | None = None
    rows: int = 0
    unknown: int = 0
    left_in: list[str] = field(default_factory=list)  # files that hold erased rows, and are not ours to change
    remaining: int = 0  # rows that its manifest lists
    failure: CefrflowError | None = None  # in a release, which must not hold up the rest
    releases: "dict[str, Withdrawn]" = field(default_factory=dict)


class Finder:
    """`unread` are rows that the sources give and the store does not hold yet, with the columns of HELD."""

    def __init__(self, store: Store, unread: Iterable[pl.DataFrame] = ()) -> None:
        self.store, self._corpus, self._unread = store, Corpus(store), unread
        self.gone, self.cuts = store.noted(GONE), store.noted(CUT)

    def search(self, copy: Copy, dealt_with: Collection[str] = ()) -> Search:
        """`dealt_with` are the cuts that this commit is known to have had."""
        paths = sorted(path for path in copy.head.paths if path.endswith(".parquet"))
        shortened = {note.partition(" ")[2] for note in self.cuts.difference(dealt_with)}
        gone = self.gone.union(*(rows.filter(reason=ERASED_REASON)["document_id"] for rows in self._recorded))
        erased, others = Spool(), Spool()
        for rows in strangers(copy, paths, self._held, shortened):
            is_erased = are_erased(rows, self._corpus.erasures, gone, shortened)
            erased.add(rows.filter(is_erased).select("path", "id", "document_id"))
            others.add(rows.filter(~is_erased, pl.col("path").is_in(copy.head.our_files)).drop("text"))
        unknown = others.join(self._held, ["document_id"], "anti").join(self._recorded, ["document_id"], "anti")
        # Under another store's ids, equal words are all that there is to go by.
        if writer_of(self.store, copy.head) is Writer.ANOTHER_STORE:
            unknown = without_heirs(unknown, self._held)
        return Search(erased.collect(), unknown.height)

    @cached_property
    def _held(self) -> Spool:
        return held_rows(self._corpus, unread=self._unread)

    @cached_property
    def _recorded(self) -> Spool:
        return Spool(
            rows.select("document_id", "reason").drop_nulls("document_id")
            for rows in recorded_rows(self.store.ledger())
        )


def withdraw(finder: Finder, destination: Destination, *, is_current: bool = True) -> Withdrawn:
    """A destination that the config no longer names loses the rows, and gets neither marks nor a new ticket."""
    store, done = finder.store, Withdrawn()

    def attempt(scratch: Path) -> None:
        head = destination.head()
        done.writer = writer_of(store, head)
        if done.writer is Writer.NOBODY or (done.writer is Writer.ANOTHER_STORE and not is_current):
            return
        copy = Copy(destination, head, scratch, store.secret)
        found, old = finder.search(copy, store.noted(cut_from(destination))), head.manifest
        done.unknown, done.left_in = found.unknown, sorted(found.erased["path"].unique())
        if old is None or done.writer is Writer.ANOTHER_STORE:
            return
        _from_releases(finder, destination, old, done)
        in_dataset = [path for path in done.left_in if is_loaded(path) and found.erased.filter(path=path)["id"].count()]
        done.left_in = [path for path in done.left_in if path not in in_dataset]
        rows = found.erased.filter(pl.col("path").is_in(in_dataset))
        done.could_write = True
        # A commit can land and still report failure, and the next attempt then finds no rows.
        done.rows = max(done.rows, rows.filter(pl.col("path").is_in(old.paths)).height or rows["id"].n_unique())
        marks = marks_to_publish(store, head) if is_current else old.erased
        manifest = copy.less_rows(old, rows).model_copy(update={"erased": marks})
        done.remaining = manifest.rows
        left = {name: each.remaining for name, each in done.releases.items() if each.could_write}
        manifest.releases = [
            each.with_rows_left((left | {old.release: manifest.rows}).get(each.name)) for each in old.releases
        ]
        if in_dataset or (marks, manifest.releases) != (old.erased, old.releases):
            if is_current and may_publish(store, copy):
                manifest = manifest.model_copy(update={"owner": next_owner(store, head)})
            others = {path: copy.thinned(path, rows) for path in in_dataset if path not in old.paths}
            done.commit = destination.replace(head, manifest, scratch, "Erase texts", others)
            if is_current:
                note_dataset(store, destination, head, manifest, done.commit)

    with scratch_folder() as scratch:
        with_retries(lambda: attempt(scratch))
    if done.failure:
        raise done.failure
    if done.writer is not Writer.ANOTHER_STORE:
        store.note(cut_from(destination), finder.cuts)
        if is_current:
            store.state.update(_KEY, lambda _saved: len(finder.gone))
    return done


def _from_releases(finder: Finder, repo: Destination, manifest: Manifest, done: Withdrawn) -> None:
    if not isinstance(repo, HubRepo) or repo.release:
        return
    for name in (each.name for each in manifest.releases if each.name not in done.releases):
        try:
            done.releases[name] = withdraw(finder, repo.at(name), is_current=False)
        except CefrflowError as error:
            done.failure = error


def has_rows_to_withdraw(store: Store, destination: Destination) -> bool:
    """Whether the store has erased texts since the dataset was last searched for them."""
    has_new_cuts = store.noted(CUT) - store.noted(cut_from(destination))
    return bool(has_new_cuts) or len(store.noted(GONE)) != (store.state.read(_KEY) or 0)


def cut_from(destination: Destination) -> str:
    return f"{CUT} from {hash_text(destination.name)}"
