"""Takes erased rows out of a published dataset, whatever the state of the model or the gate."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from cefrflow.hub_client import with_retries
from cefrflow.pipeline.destinations import note_dataset
from cefrflow.pipeline.ownership import Writer, marks_to_publish, may_publish, next_owner, writer_of
from cefrflow.pipeline.published_rows import HELD, are_erased, strangers, unaccounted
from cefrflow.publishing.destination import Destination
from cefrflow.publishing.manifest import is_loaded
from cefrflow.publishing.rewriting import Copy
from cefrflow.scratch import scratch_folder
from cefrflow.store.schemas import ERASED_REASON
from cefrflow.store.store import Store
from cefrflow.store.views import file_rows, unerased_texts

_KEY = "unpublished"


@dataclass(frozen=True)
class Search:
    erased: pl.DataFrame
    unknown: int  # rows of ours that may be any learner's


@dataclass
class Unpublished:
    writer: Writer = Writer.NOBODY
    could_write: bool = False
    commit: str | None = None
    rows: int = 0
    unknown: int = 0
    left_in: list[str] = field(default_factory=list)  # files that hold erased rows, and are not ours to change


class Finder:
    """`unread` are rows that the sources give and the store does not hold yet, with the columns of HELD."""

    def __init__(self, store: Store, unread: pl.DataFrame | None = None) -> None:
        self.store, self._erasures, self.erased_ids = store, store.erasures(), store.erased_ids()
        stored = unerased_texts(store.texts(), self._erasures).select(HELD).collect()
        self._held = stored if unread is None else pl.concat([stored, unread])
        recorded = file_rows(store.files().scan()).select("document_id", "reason").drop_nulls("document_id").collect()
        self._known = pl.concat([self._held.select("document_id"), recorded.select("document_id")])
        self._refused = set(recorded.filter(reason=ERASED_REASON)["document_id"])

    def search(self, copy: Copy) -> Search:
        rows = strangers(copy, sorted(path for path in copy.head.paths if path.endswith(".parquet")), self._held)
        erased = are_erased(rows, self._erasures, self.erased_ids | self._refused)
        # Under another store's ids, equal words are all that there is to go by.
        heirs = self._held if writer_of(self.store, copy.head) is Writer.ANOTHER_STORE else self._held.clear()
        unknown = unaccounted(rows.filter(~erased, pl.col("path").is_in(copy.head.our_files)), self._known, heirs)
        return Search(rows.filter(erased), unknown.height)


def unpublish(finder: Finder, destination: Destination, *, is_current: bool = True) -> Unpublished:
    """A destination that the config no longer names loses the rows, and gets neither marks nor a new ticket."""
    store, done = finder.store, Unpublished()

    def attempt(scratch: Path) -> None:
        head = destination.head()
        done.writer = writer_of(store, head)
        if done.writer is Writer.NOBODY or (done.writer is Writer.ANOTHER_STORE and not is_current):
            return
        copy = Copy(destination, head, scratch)
        found, old = finder.search(copy), head.manifest
        done.unknown, done.left_in = found.unknown, sorted(found.erased["path"].unique())
        if old is None or done.writer is Writer.ANOTHER_STORE:
            return
        in_dataset = [path for path in done.left_in if is_loaded(path) and found.erased.filter(path=path)["id"].count()]
        done.left_in = [path for path in done.left_in if path not in in_dataset]
        rows = found.erased.filter(pl.col("path").is_in(in_dataset))
        done.could_write = True
        # A commit can land and still report failure, and the next attempt then finds no rows.
        done.rows = max(done.rows, rows["id"].n_unique())
        marks = marks_to_publish(store, head) if is_current else old.erased
        manifest = copy.without(old, rows).model_copy(update={"erased": marks})
        if in_dataset or marks != old.erased:
            if is_current and may_publish(store, copy):
                manifest = manifest.model_copy(update={"owner": next_owner(store, head)})
            others = {
                path: copy.thinned(path, rows.filter(path=path)["id"]) for path in in_dataset if path not in old.paths
            }
            done.commit = destination.replace(head, manifest, scratch, "Erase texts", others)
            if is_current:
                note_dataset(store, destination, head, manifest, done.commit)

    with scratch_folder() as scratch:
        with_retries(lambda: attempt(scratch))
    if is_current and done.writer is not Writer.ANOTHER_STORE:
        store.update_state(_KEY, lambda _saved: len(finder.erased_ids))
    return done


def has_rows_to_unpublish(store: Store) -> bool:
    """Whether the store has erased texts since the dataset was last searched for them."""
    return len(store.erased_ids()) != (store.read_state(_KEY) or 0)
