"""Finds people and places, from a model's chances for each word and from the word lists."""

import re
from functools import cached_property

from cefrflow.models.annotator import Raw
from cefrflow.pseudonyms.lexicon import Lexicon, countries, is_among, people, places
from cefrflow.pseudonyms.spans import WORD, Span, are_joined, has_own_capital

# A miss costs more than a false alarm, so a word that looks like a name needs only a hint from the model.
_SURE, _LIKELY, _HINTED = 0.5, 0.3, 0.05
_BEFORE_A_GERMAN_TOWN = re.compile(r"(?:\b(?:[iI]n|aus|nach|bei)|\d{4}) $")
_CALENDAR = frozenset(
    WORD.findall(
        """january february march april may june july august september october november december januari februari
        mars maj juni juli augusti oktober januar februar märz mai dezember monday tuesday wednesday thursday friday
        saturday sunday montag freitag sonntag"""
    )
)


def capitalised(text: str, lexicon: Lexicon) -> str:
    """Of the same length. A model goes mostly by capitals, which learners often leave out."""

    def mended(word: re.Match[str]) -> str:
        spelled = word[0]
        wanted = spelled.capitalize() if lexicon.is_surely_a_name(spelled) else spelled
        return wanted if len(wanted) == len(spelled) and (spelled.islower() or spelled.isupper()) else spelled

    return WORD.sub(mended, text)


def names_in(text: str, chances: Raw, lexicon: Lexicon) -> list[Span]:
    """`chances` has a row for each word: that it is in the name of a person, and of a place."""
    words = [
        _Word(found, person, place, lexicon)
        for found, (person, place) in zip(WORD.finditer(text), chances.tolist(), strict=True)
    ]
    # What is a name once is one throughout.
    known = {word.lower: word.likelier_kind for word in words if word.is_a_name}
    kinds = [known.get(word.lower) if word.stands_out or word.is_a_name else None for word in words]
    forwards = [(place, place + 1) for place in range(len(words) - 1)]
    for name, beside in (*forwards, *((second, first) for first, second in reversed(forwards))):
        if kinds[name] and not kinds[beside] and words[beside].extends(words[name]):
            kinds[beside] = kinds[name]
    spans: list[Span] = []
    for word, kind in zip(words, kinds, strict=True):
        if (
            kind == "place"
            and spans
            and spans[-1].kind == kind
            and text[spans[-1].end : word.found.start()] in (" ", "-", ".")
        ):
            spans[-1] = spans[-1]._replace(end=word.found.end())
        elif kind:
            spans.append(Span(*word.found.span(), kind))
    return spans


class _Word:
    def __init__(self, found: re.Match[str], person: float, place: float, lexicon: Lexicon) -> None:
        self.found, self.lower, self._person, self._place = found, found[0].lower(), person, place
        self._is_ordinary, self._lexicon = lexicon.is_ordinary(self.lower), lexicon
        self._is_a_place, self._is_a_person = (is_among(self.lower, listed) for listed in (places(), people()))
        has_telling_capital = has_own_capital(found) and not (
            lexicon.capitalises_nouns or (found[0].isupper() and len(found[0]) > 2)
        )
        is_an_initial = found[0].isupper() and found.string.startswith(".", found.end()) and self.lower != "i"
        self.stands_out = (has_telling_capital or not self._is_ordinary) if len(self.lower) > 1 else is_an_initial

    @cached_property
    def is_a_name(self) -> bool:
        """Whatever its neighbours are."""
        chance, is_listed = self._person + self._place, self._is_a_place or self._is_a_person
        if self.lower in _CALENDAR:
            return self._person >= _SURE and self._lexicon.is_usual_name(self.lower)
        if not self.stands_out:
            is_usual = self.found[0].istitle() and self._lexicon.is_usual_name(self.lower)
            is_a_town = self._lexicon.language == "en" and self._is_a_place and len(self.lower) > 3
            return chance >= _SURE and (is_usual or is_a_town or self._is_a_german_town)
        if is_listed and not self._is_ordinary and len(self.lower) > 2:
            is_plain = self.found[0][0].isupper() and (self._lexicon.is_usual_name(self.lower) or self._is_a_person)
            return is_plain or chance >= _HINTED
        if self.found[0].islower() or len(self.lower) == 1 or self._lexicon.capitalises_nouns:
            return chance >= _SURE and not self._lexicon.is_a_made_noun(self.lower)
        is_strange = is_listed or not self._lexicon.is_known(self.lower)
        return chance >= (_HINTED if is_strange and has_own_capital(self.found) else _LIKELY)

    @property
    def _is_a_german_town(self) -> bool:
        """The dictionary does not tell those from nouns, but they go without an article."""
        found = self.found
        is_led = _BEFORE_A_GERMAN_TOWN.search(found.string, max(0, found.start() - 8), found.start())
        return bool(is_led and found[0].istitle() and self._place >= _SURE and self._lexicon.is_bare(found[0]))

    @property
    def likelier_kind(self) -> str:
        if max(self._person, self._place) < _SURE and self._is_a_place != self._is_a_person:
            return "place" if self._is_a_place else "person"
        return "place" if self._place > self._person or self.lower in countries() else "person"

    def extends(self, name: "_Word") -> bool:
        first, second = sorted((self.found, name.found), key=re.Match.start)
        if not are_joined(first, second) or self.lower in _CALENDAR:
            return False
        is_like_it = self.found[0].islower() == name.found[0].islower()
        if self.stands_out and is_like_it and (self._is_a_person or not self._lexicon.is_known(self.lower)):
            return True
        if self.stands_out:
            return self._person + self._place >= _HINTED
        # A model that is sure of a name tends to run on into the words around it.
        is_listed = self._lexicon.is_usual_name(self.lower) or (self._is_a_person and self.found is second)
        is_in_a_place = self._lexicon.language == "en" and self._place >= _SURE
        return is_like_it and (is_in_a_place or (is_listed and self._person >= _SURE))
