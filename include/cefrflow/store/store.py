"""One pipeline's tables."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError
from cefrflow.hashing import hash_text
from cefrflow.store import schemas
from cefrflow.store.erasures import Erasures
from cefrflow.store.opening import identity, prepare
from cefrflow.store.places import Place, close_to_others
from cefrflow.store.shared import Shared
from cefrflow.store.state import State
from cefrflow.store.table import Table, retrying


class Store:
    """Each method that names a table opens its latest version.

    Opened `read_only`, it is neither created nor upgraded, and changes to its state are not kept.
    """

    def __init__(self, pipeline: Pipeline | Place, *, read_only: bool = False) -> None:
        self.place = Place(pipeline.store, pipeline.name)
        self.root = self.place.root
        self.state = State(self.root, read_only)
        about = self.read_state("store") or {"format": 0, "secret": ""}
        if about["format"] > schemas.FORMAT_VERSION:
            raise ConfigError(f"The store {self.root} was written by a newer cefrflow. Upgrade cefrflow to use it.")
        if not read_only:
            close_to_others(self.place)
            about = about if about["format"] == schemas.FORMAT_VERSION else prepare(self.place)
        self.secret, self.id = bytes.fromhex(about["secret"]), identity(self.place, about)
        self.shared = Shared(pipeline.store, read_only=read_only)

    @property
    def exists(self) -> bool:
        return bool(self.secret)

    @cached_property
    def secrets(self) -> list[bytes]:
        """Of the whole store. The first is the key of its marks."""
        return self.shared.secrets(*[self.secret.hex()] * self.exists)

    @property
    def key_id(self) -> str:
        """Tells whether two stores can read each other's marks, and gives nothing of the key away."""
        return hash_text("key id", self.secrets[0])

    @property
    def tables(self) -> list[Callable[[], Table]]:
        own = [self.files, self.texts, self.results, self.languages, self.reviews, self.erased]
        return [*own, self.state.table, self.shared.table]

    def files(self) -> Table:
        return Table(f"{self.root}/files", schemas.FILES, ["present"])

    def texts(self) -> Table:
        return Table(f"{self.root}/texts", schemas.TEXTS, ["day", "revision", "mirror"])

    def results(self) -> Table:
        return Table(f"{self.root}/results", schemas.RESULTS, ["computed_at"], "fingerprint")

    def languages(self) -> Table:
        return Table(f"{self.root}/languages", schemas.LANGUAGES, ["language"])

    def reviews(self) -> Table:
        return Table(f"{self.root}/reviews", schemas.REVIEWS, ["reviewed_at"])

    def erased(self) -> Table:
        return Table(f"{self.root}/erased", schemas.ERASED, ["kind"])

    def erased_ids(self) -> set[str]:
        return set(self.erased().scan().filter(kind="id").collect()["value"])

    def note_erased_ids(self, ids: Iterable[str]) -> None:
        if new := set(ids) - self.erased_ids():
            retrying(lambda: self.erased().append(pl.DataFrame({"kind": "id", "value": list(new)})))

    def erasures(self) -> Erasures:
        key = self.secrets[0]
        own_names = {self.id, hash_text(self.place.name, key)}
        return Erasures(
            frozenset(mark for mark in self.shared.marks() if own_names.isdisjoint(mark.spared)), key, self.id
        )

    def read_state(self, key: str) -> Any:
        return self.state.read(key)

    def update_state(self, key: str, update: Callable[[Any], Any]) -> Any:
        return self.state.update(key, update)
