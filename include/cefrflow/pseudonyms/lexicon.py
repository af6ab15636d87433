"""What dictionaries and lists of names say of a word. They come from simplemma and Faker."""

import pkgutil
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib import import_module
from itertools import chain
from typing import Any

from cefrflow.pseudonyms.spans import WORD

_LOCALES = {"sv": "sv_SE", "en": "en_US", "de": "de_DE"}
_COMMONEST = {
    "sv": "och jag är att det på inte som har med för till heter bor min",
    "en": "the and is to of my you that it was with for live name",
    "de": "und ich ist die der das nicht mit zu ein mein habe wohne bin",
}
# The dictionaries hold a rare meaning for most first names. A learner may well intend the other meaning of these.
_ALSO_WORDS = {
    "sv": "björn bo bror dag flora hans inga iris juni klara knut liv lo lova maj mark max mina per saga sten stig "
    "stilla tindra tom viking ville del fred kaj karl rosa sanna",
    "en": "amber angel april autumn bill chase christian crystal daisy dawn dean destiny diamond don drew faith frank "
    "gene grace grant guy heather holly hunter jack jade joy mark max melody miles misty penny ray rose sandy sue "
    "summer best liberal much nice superior",
    "de": "alla august eitel ernst heide mark reiner rosa rose traute wolf",
}
_NAME_ENDINGS = ("burg", "berg", "dorf", "stadt", "heim", "feld", "bach", "hausen", "land", "mann")
_LONGEST_WORD = 50
_LANGUAGE_OF = {word: language for language, words in _COMMONEST.items() for word in words.split()}


def lexicon_for(text: str, language: str) -> "Lexicon":
    """Where `language` is none of the three, the text's commonest words choose, or else the dictionaries."""
    if language in _LOCALES:
        return _lexicon(language)
    words = WORD.findall(text.lower())
    votes = Counter(filter(None, map(_LANGUAGE_OF.get, words)))
    for leader, count in votes.most_common(1):
        if 2 * count - votes.total() > 2:
            return _lexicon(leader)
    return max(map(_lexicon, ("en", "sv", "de")), key=lambda each: sum(map(each.is_known, words[:100])))


class Lexicon:
    """Its sets are in lower case."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.person, self.address = (_provider(kind, _LOCALES[language]) for kind in ("person", "address"))

    @property
    def capitalises_nouns(self) -> bool:
        return self.language == "de"

    def is_ordinary(self, word: str) -> bool:
        """Whether it can be something else than a name."""
        lower = word.lower()
        if lower in self._plain_names:
            return False
        if self.capitalises_nouns and (lemma := self._dictionary.get(lower.title(), "").lower()):
            return lemma not in self._plain_names and lemma not in countries()
        # The English dictionary has many places in lower case too. Unlike a noun, those have no plural.
        if self.language == "en" and lower in places() and lower.title() in self._dictionary:
            return f"{lower}s" in self._dictionary or lower in _ALSO_WORDS["en"].split()
        return self._dictionary.get(lower, "").islower()

    def is_usual_name(self, word: str) -> bool:
        """In this language."""
        return word.lower() in self._usual_names

    def is_surely_a_name(self, word: str) -> bool:
        """Even in lower case. Some country has nearly every short misspelling for a name."""
        lower = word.lower()
        is_listed = is_among(lower, people()) or is_among(lower, places())
        is_likely = len(lower) > 5 or lower in self._usual_names or (len(lower) > 2 and self.is_known(lower))
        return is_listed and is_likely and not self.is_ordinary(lower)

    def is_a_made_noun(self, word: str) -> bool:
        """A compound that ends in a noun, or a noun with one slip. Only where capitals do not tell those from names."""
        lower = word.lower()
        if not self.capitalises_nouns or not 5 < len(lower) < _LONGEST_WORD or lower.endswith(_NAME_ENDINGS):
            return False
        cuts = [(lower[:place], lower[place:]) for place in range(1, len(lower))]
        spellings = chain(
            (end for start, end in cuts if len(start) > 3 and len(end) > 3),
            (start + end[1:] for start, end in cuts),
            (start + end[1::-1] + end[2:] for start, end in cuts),
            (start + letter + end for start, end in (*cuts, (lower, "")) for letter in "aehnrstlu"),
        )
        return any(each.title() in self._dictionary and each not in people() for each in spellings)

    def is_bare(self, word: str) -> bool:
        """Whether it is its own lemma."""
        return self._dictionary.get(word) == word

    def is_known(self, word: str) -> bool:
        return word.lower() in self._dictionary or word.title() in self._dictionary

    @cached_property
    def _usual_names(self) -> frozenset[str]:
        return (
            _lower([*self.person.first_names, *self.person.last_names, *_listed(self.address, "cities")]) | countries()
        )

    @cached_property
    def _plain_names(self) -> frozenset[str]:
        return _lower(self.person.first_names).difference(_ALSO_WORDS[self.language].split())

    @cached_property
    def _dictionary(self) -> Mapping[str, str]:
        """Each form of a word, with its lemma."""
        from simplemma.strategies.dictionaries import StreamDictionaryFactory

        return StreamDictionaryFactory().get_dictionary(self.language)


_lexicon = cache(Lexicon)


def is_among(lower: str, names: frozenset[str]) -> bool:
    """As it is, or less a genitive s."""
    return lower in names or lower.removesuffix("s") in names


def sex_of(name: str) -> str | None:
    """By the three languages' lists of first names first, and then by every country's."""
    for lists in ([_provider("person", locale) for locale in _LOCALES.values()], _every("person")):
        votes = {sex: sum(name in _first_names(each, sex) for each in lists) for sex in ("female", "male")}
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    return None


@cache
def people() -> frozenset[str]:
    """Of every country, since learners come from all of them."""
    lists = [f"{part}_{kind}" for part in ("first", "last") for kind in ("names", "romanized_names")]
    return _lower(name for each in _every("person") for listed in lists for name in _listed(each, listed))


@cache
def countries() -> frozenset[str]:
    return _lower(name for locale in _LOCALES.values() for name in _provider("address", locale).countries)


@cache
def places() -> frozenset[str]:
    lists = (_listed(each, listed) for each in _every("address") for listed in ("cities", "states"))
    towns = [town for _, _, town, _, _ in import_module("faker.providers.geo").Provider.land_coords]
    return countries().union(_lower(towns), *map(_lower, lists))


@cache
def _first_names(provider: Any, sex: str) -> frozenset[str]:
    return _lower(_listed(provider, f"first_names_{sex}"))


def _provider(kind: str, locale: str) -> Any:
    return import_module(f"faker.providers.{kind}.{locale}").Provider


@cache
def _every(kind: str) -> list[Any]:
    locales = pkgutil.iter_modules(import_module(f"faker.providers.{kind}").__path__)
    return [_provider(kind, locale.name) for locale in locales]


def _listed(provider: Any, name: str) -> list[str]:
    found = getattr(provider, name, ())
    return [each for each in found if isinstance(each, str)] if isinstance(found, Iterable) else []


def _lower(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.lower() for name in names)
