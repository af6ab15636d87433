"""The store's notes of its dataset, so that a page needs neither a token nor the network, and a night little work."""

from datetime import UTC, date, datetime
from typing import Any

from pydantic import BaseModel

from cefrflow.publishing.history import History
from cefrflow.store.store import Store


class LastPublish(BaseModel):
    destination: str
    link: str
    rows: int
    at: datetime | None = None  # None if the commit was found there, not made
    history: History | None = None  # of a private repo


class Built(BaseModel):
    """What the dataset was last brought up to date with."""

    made_from: str = ""  # a hash of the store and the settings, so that a quiet night compares no rows
    paths: dict[str, str] = {}  # by a digest of their rows, so that an unchanged file is not built again
    texts: str = ""  # a hash of that table's contents
    fingerprint: str = ""
    reads_question: bool = False
    on: date = date.min
    adopted: bool = False  # and not published to since. Its operator has agreed to lose rows


def note_publish(store: Store, found: LastPublish, *, committed: bool) -> None:
    def update(saved: dict[str, Any] | None) -> dict[str, Any]:
        earlier = LastPublish(**saved) if saved else None
        at = earlier.at if earlier and (earlier.link, earlier.rows) == (found.link, found.rows) else None
        return found.model_copy(update={"at": datetime.now(UTC) if committed else at}).model_dump(mode="json")

    store.update_state("published", update)


def last_publish(store: Store) -> LastPublish | None:
    saved = store.read_state("published")
    return LastPublish(**saved) if saved else None


def note_built(store: Store, built: Built) -> None:
    store.update_state("built", lambda _saved: built.model_dump(mode="json"))


def last_built(store: Store) -> Built:
    return Built(**store.read_state("built") or {})
