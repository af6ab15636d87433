"""Which texts each teacher has in hand, so that two get different ones. Losing a claim loses no grade."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from cefrflow.corpus.corpus import Corpus
from cefrflow.hashing import hash_text
from cefrflow.store.counts import Counts, names_in

_HELD_FOR = timedelta(minutes=30)
_TRIES, _LONGEST_PAUSE = 6, 0.15


class Claim(BaseModel):
    wordings: list[str]
    until: AwareDatetime


class Claims:
    """One teacher's, on one annotator's queue."""

    def __init__(self, corpus: Corpus, branch: str, reviewer: str) -> None:
        self._corpus, self._folder = corpus, f"claims-{branch}"
        self._own = f"{self._folder}/{hash_text(reviewer)}"

    def take(self, choose: Callable[[list[str], set[str]], list[str]]) -> list[str]:
        """`choose` gets the wordings that this teacher holds, and those that others do.

        Each writes first and then looks, so of two who chose alike, at least one sees it and chooses again.
        """
        own, taken = self._held(self._own), self._of_others()
        for _ in range(_TRIES):
            self._hold(chosen := choose(own, taken))
            if (taken := self._of_others()).isdisjoint(chosen):
                break
            self._hold([wording for wording in own if wording not in taken])
            time.sleep(random.uniform(0, _LONGEST_PAUSE))
            taken = self._of_others()
        return chosen

    def prolong(self) -> None:
        if own := self._held(self._own):
            with suppress(OSError):  # the review is saved already
                self._hold(own)

    def _hold(self, wordings: list[str]) -> None:
        claim = Claim(wordings=wordings, until=datetime.now(UTC) + _HELD_FOR)
        self._corpus.keep(Counts(self._corpus.store, self._own, Claim), claim)

    def _held(self, name: str) -> list[str]:
        claim = Counts(self._corpus.store, name, Claim).read()
        return claim.wordings if claim and claim.until > datetime.now(UTC) else []

    def _of_others(self) -> set[str]:
        names = (name for name in names_in(self._corpus.store, self._folder) if name != self._own)
        return {wording for name in names for wording in self._held(name)}
