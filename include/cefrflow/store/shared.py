"""What the pipelines of a store share: the marks of what was erased, and the secrets that they are keyed by."""

from collections.abc import Iterable
from contextlib import suppress
from secrets import token_hex

from cefrflow.errors import StoreError
from cefrflow.store import schemas
from cefrflow.store.marks import Mark, as_frame
from cefrflow.store.places import SHARED, Place, close_to_others, places_in
from cefrflow.store.state import State
from cefrflow.store.table import Table, retrying


class Shared:
    def __init__(self, store: str, *, read_only: bool = False) -> None:
        self._place, self.state = Place(store, SHARED), State(f"{store}/{SHARED}", read_only)
        if not read_only:
            close_to_others(self._place)

    def secrets(self, *including: str) -> list[bytes]:
        """The first keys the marks, and every new pipeline takes it. Pipelines from format 1 have one each.

        The first is itself taken from such a pipeline, so that a backup from before the upgrade can read the marks.
        """

        def completed(saved: list[str] | None) -> list[str]:
            return list(dict.fromkeys([*(saved or self._pipelines_secrets()), *including])) or [token_hex(32)]

        return [bytes.fromhex(secret) for secret in self.state.update("secrets", completed)]

    def table(self) -> Table:
        return Table(f"{self._place.root}/marks", schemas.MARKS, ["kind"])

    def marks(self) -> set[Mark]:
        rows = self.table().scan().collect().rows()
        return {Mark(kind, value, learner, tuple(spared)) for kind, value, learner, spared in rows}

    def add(self, marks: Iterable[Mark]) -> None:
        """Two writers may both add a mark, which does no harm."""
        if (given := set(marks)) and (new := given - self.marks()):
            retrying(lambda: self.table().append(as_frame(new)))

    def _pipelines_secrets(self) -> list[str]:
        found = []
        for place in places_in(self._place.store):
            with suppress(StoreError):  # it adds its own once it is mended
                found += [about["secret"]] if (about := State(place.root).read("store")) else []
        return found
