"""Makes a pipeline's folder ready to be written: a new one, or one of an earlier format."""

from contextlib import suppress
from secrets import token_hex

from cefrflow.errors import StoreError
from cefrflow.store import schemas
from cefrflow.store.places import Place, places_in
from cefrflow.store.shared import Shared
from cefrflow.store.state import State
from cefrflow.store.upgrades import About, keep_whole_answers, share_erasures


def prepare(place: Place) -> About:
    # The other folders too: one of them may be this pipeline under its old name, with its erasures.
    for other in places_in(place.store):
        with suppress(StoreError):
            share_erasures(other)
    share_erasures(place)
    fresh = {"format": schemas.FORMAT_VERSION, "secret": Shared(place.store).secrets()[0].hex(), "id": token_hex(16)}
    state = State(place.root)
    state.update("store", lambda saved: saved or fresh)
    keep_whole_answers(place)
    about: About = state.read("store")
    return about
