"""The store's note of its dataset's last commit, so that a page needs neither a token nor the network."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from cefrflow.store.store import Store

_KEY = "published"


class LastPublish(BaseModel):
    destination: str
    link: str
    rows: int
    at: datetime | None = None  # None if the commit was found there, not made


def note_publish(store: Store, found: LastPublish, *, committed: bool) -> None:
    def update(saved: dict[str, Any] | None) -> dict[str, Any]:
        if not committed and saved and LastPublish.model_validate(saved | {"at": None}) == found:
            return saved
        return found.model_copy(update={"at": datetime.now(UTC) if committed else None}).model_dump(mode="json")

    store.update_state(_KEY, update)


def last_publish(store: Store) -> LastPublish | None:
    saved = store.read_state(_KEY)
    return LastPublish(**saved) if saved else None
