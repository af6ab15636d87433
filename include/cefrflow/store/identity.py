"""How a pipeline is known, whatever its name or its place."""

from contextlib import suppress
from typing import Any

from cefrflow.errors import StoreError
from cefrflow.hashing import hash_text
from cefrflow.store.places import Place
from cefrflow.store.state import State


def identity(place: Place, about: dict[str, Any]) -> str:
    """Format 1 had none. It gets one that a restored backup will work out again."""
    return str(about.get("id") or hash_text(f"id of {place.name}", bytes.fromhex(about["secret"])))


def known_as(place: Place, key: bytes) -> str:
    """How a mark names a pipeline that it spares: by its identity, or by its name while it has none."""
    with suppress(StoreError):
        if about := State(place.root).read("store"):
            return identity(place, about)
    return hash_text(place.name, key)
