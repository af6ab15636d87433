"""Gives a pipeline's folder its identity: a new one, or the one that it had in an earlier format."""

from contextlib import suppress
from secrets import token_hex
from typing import Any

import polars as pl

from cefrflow.errors import StoreError
from cefrflow.hashing import hash_text
from cefrflow.marks import Mark, id_marks
from cefrflow.store import schemas
from cefrflow.store.places import Place, close_to_others, places_in
from cefrflow.store.shared import Shared
from cefrflow.store.state import State
from cefrflow.store.table import Table, retrying

About = dict[str, Any]  # `format`, `secret` and `id`


def prepare(place: Place) -> About:
    """The other folders are upgraded too: one of them may be this pipeline under its old name, with its erasures."""
    for other in places_in(place.store):
        with suppress(*[StoreError] * (other != place)):
            _upgrade(other)
    fresh = {"format": schemas.FORMAT_VERSION, "secret": Shared(place.store).secrets()[0].hex(), "id": token_hex(16)}
    about: About = State(place.root).update("store", lambda saved: saved or fresh)
    return about


def identity(place: Place, about: About) -> str:
    """Format 1 had none. It gets one that a restored backup will work out again."""
    return str(about.get("id") or hash_text(f"id of {place.name}", bytes.fromhex(about["secret"])))


def known_as(place: Place, key: bytes) -> str:
    """How a mark names a pipeline that it spares: by its identity, or by its name while it has none."""
    with suppress(StoreError):
        if about := State(place.root).read("store"):
            return identity(place, about)
    return hash_text(place.name, key)


def _upgrade(place: Place) -> None:
    """From format 1. Each step can be repeated, and the version is written last."""
    state = State(place.root)
    about = state.read("store")
    if not about or about["format"] > 1:
        return
    close_to_others(place)
    shared, own_id = Shared(place.store), identity(place, about)
    key = shared.secrets(about["secret"])[0]
    spared = tuple(known_as(other, key) for other in places_in(place.store) if other != place)
    erased = Table(f"{place.root}/erased", schemas.ERASED, ["kind"]).scan().collect()
    shared.add(Mark("learner", "", learner, spared) for learner in erased.filter(kind="learner")["value"])
    shared.add(mark for given in erased.filter(kind="id")["value"] for mark in id_marks(given, own_id, key, spared))
    retrying(lambda: _unquote(Table(f"{place.root}/files", schemas.FILES, ["present"])))
    if (last := state.read("published")) and not last["destination"].endswith(f"/{place.name}/dataset"):
        state.update("destinations", lambda _saved: {last["destination"]: place.root})
    state.update("store", lambda saved: saved | {"format": 2, "id": own_id})


def _unquote(files: Table) -> None:
    """Format 1 kept the first row of a file that had no header, in the reason for rejecting it."""
    quoted = r"(?s) The columns are: .*\.( Add a header row)"
    if (quoting := files.scan().filter(pl.col("problem").str.contains(quoted)).collect()).height:
        files.upsert(quoting.with_columns(pl.col("problem").str.replace(quoted, "$1")), "name")
    files.sweep()
