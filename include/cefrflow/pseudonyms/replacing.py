"""Replaces the personal details of one answer, in its text, its question and its kept values alike."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain, islice, repeat
from random import Random
from typing import NamedTuple

from cefrflow.hashing import hash_text
from cefrflow.pseudonyms import stand_ins
from cefrflow.pseudonyms.contacts import contacts_in
from cefrflow.pseudonyms.learners import Learners, named_in
from cefrflow.pseudonyms.lexicon import Lexicon, lexicon_for, people, places, sex_of
from cefrflow.pseudonyms.spans import WORD, Span, without_overlaps

_NAMES = ("person", "place")
_TITLE = re.compile(r"\b(?:mrs?|ms|miss|dr|herrn?|frau|fru|familjen?|familie)\.? $", re.IGNORECASE)
_DRAWS = 50


class Change(NamedTuple):
    start: int
    end: int
    kind: str
    stand_in: str


@dataclass(frozen=True)
class Replaced:
    original: str
    changes: list[Change]

    @property
    def text(self) -> str:
        pieces, done = [], 0
        for change in self.changes:
            pieces += [self.original[done : change.start], change.stand_in]
            done = change.end
        return "".join(pieces) + self.original[done:]

    def moved(self, place: int) -> int:
        """Where a place in the original is in `text`."""
        passed = bisect_right(self.changes, place, key=lambda change: change.end)
        if passed < len(self.changes) and (cut := self.changes[passed]).start < place:
            place = min(place, cut.start + len(cut.stand_in))
        return place + self._growth[passed]

    @cached_property
    def _growth(self) -> list[int]:
        return list(accumulate((len(each.stand_in) - (each.end - each.start) for each in self.changes), initial=0))


@dataclass(frozen=True)
class Pseudonymizer:
    """Stand-ins follow from the key, the answer's id and the original alone, so they are the same every night."""

    learners: Learners
    language: str

    def replace(
        self, fields: Sequence[str], names: Mapping[str, Sequence[Span]], answer: str, revision: int = 0
    ) -> list[Replaced]:
        """The first of `fields` is the text. `names` has what a model found in each, if one has looked."""
        found = [(contacts_in(field), self.learners.words_in(field), names.get(field, ())) for field in fields]
        if not any(chain(*found)):
            return [Replaced(field, []) for field in fields]
        lexicon = lexicon_for(fields[0], self.language)
        spans = [without_overlaps([*contacts, *named_in(words, lexicon), *more]) for contacts, words, more in found]
        cast = _Cast(list(zip(fields, spans, strict=True)), lexicon, self.learners, answer, revision)
        return [Replaced(field, list(cast.changes(field, own))) for field, own in zip(fields, spans, strict=True)]


class _Cast:
    """Gives each of an answer's details one stand-in, which is none of its other details and no learner's name."""

    def __init__(
        self, found: list[tuple[str, list[Span]]], lexicon: Lexicon, learners: Learners, answer: str, revision: int
    ) -> None:
        self._lexicon, self._learners, self._answer, self._revision = lexicon, learners, answer, revision
        self._originals = {text[start:end].lower() for text, spans in found for start, end, _ in spans}
        self._taken = set(map(_bare, self._originals))
        self._given: dict[str, str] = {}

    def changes(self, text: str, spans: list[Span]) -> Iterator[Change]:
        for before, (start, end, kind) in zip([None, *spans], spans, strict=False):
            original = text[start:end]
            if kind in _NAMES:
                is_after = before and before.kind == "person" and text[before.end : start] == " "
                stem = self._stem(original.lower())
                is_last = is_after or _TITLE.search(text, max(0, start - 12), start) or _is_a_surname(stem)
                role = "place" if kind == "place" else "last" if is_last else "first"
                drawn = self._drawn(stem, partial(stand_ins.name, stem, role, self._lexicon))
                stand_in = stand_ins.in_case_of(original, drawn) + original[len(stem) :]
            else:
                stand_in = self._drawn(original, partial(stand_ins.contact, kind, original, self._lexicon))
            yield Change(start, end, kind, stand_in)

    def _stem(self, name: str) -> str:
        """Less a genitive s. Lars and Paris keep theirs."""
        stem = name.removesuffix("s")
        if stem in self._originals or (self._learners.has(stem) and not self._learners.has(name)):
            return stem
        is_listed = [each in people() or each in places() for each in (stem, name)]
        return stem if is_listed[0] and not (is_listed[1] or self._lexicon.language == "en") else name

    def _drawn(self, original: str, draw: Callable[[Random], str]) -> str:
        if (bare := _bare(original)) not in self._given:
            chance = Random(hash_text(f"{self._answer}\n{bare}", self._learners.key))
            drawn = (each for each in map(draw, repeat(chance)) if _bare(each) != bare)
            # An answer may name more places than there are stand-ins.
            self._given[bare] = next(filter(self._is_free, islice(drawn, _DRAWS)), None) or next(drawn)
            self._taken.add(_bare(self._given[bare]))
        return self._given[bare]

    def _is_free(self, stand_in: str) -> bool:
        """Bergström is too near Berg."""
        bare = _bare(stand_in)
        starts = [bare[:length] for length in range(4, len(bare))] if WORD.fullmatch(stand_in) else []
        return not any(each in self._taken or self._learners.had(each, self._revision) for each in (bare, *starts))


def _is_a_surname(name: str) -> bool:
    return name in people() and not sex_of(name)


def _bare(detail: str) -> str:
    return re.sub(r"\W", "", detail.lower())
