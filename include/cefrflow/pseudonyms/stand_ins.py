"""What takes a personal detail's place. Numbers and addresses come from ranges that are given to nobody."""

import re
from collections.abc import Callable
from functools import cache
from random import Random

from cefrflow.pseudonyms.lexicon import Lexicon, countries, places, sex_of

# Set aside for fiction by PTS, Ofcom, the North American Numbering Plan and the Bundesnetzagentur.
_PHONES: dict[str, Callable[[Random], str]] = {
    "46": lambda chance: f"070-174 06 {chance.randrange(5, 100):02}",
    "44": lambda chance: f"07700 900{chance.randrange(1000):03}",
    "1": lambda chance: f"{chance.choice([202, 212, 312, 415, 617])}-555-01{chance.randrange(100):02}",
    "49": lambda chance: f"030 23125{chance.randrange(1000):03}",
}
_STREETS = {"sv": "Exempelgatan {}", "en": "{} Example Street", "de": "Beispielstraße {}"}
_ENGLISH_TOWNS = "Bristol Denver Oxford Seattle Dublin Portland Glasgow Toronto Boston Cardiff Auckland Brighton"
_SWEDISH_IDENTITY = re.compile(r"(\d\d)?\d\d(-?)\d\d-?\d\d(\W{0,3})[\w*]{4}")


def contact(kind: str, original: str, lexicon: Lexicon, chance: Random) -> str:
    if kind == "phone":
        return _phone(original, lexicon.language, chance)
    if kind == "address" and re.search(r"[^\W\d]{3}", original):
        return in_case_of(original, _STREETS[lexicon.language].format(chance.randrange(1, 100)))
    if kind == "identity" and (form := _SWEDISH_IDENTITY.fullmatch(original)):
        date = f"{chance.randrange(50, 100)}", f"{chance.randrange(1, 13):02}", f"{chance.randrange(1, 29):02}"
        return (
            f"{'19' if form[1] else ''}{form[2].join(date)}{form[3]}000{chance.randrange(10)}"  # births count from 001
        )
    user = f"user{chance.randrange(1000, 10_000)}"
    spelled = {"email": f"{user}@example.com", "link": f"https://example.com/{user}"}
    if kind == "handle":
        return f"{'@' if original[0] == '@' else ''}example_{user}"
    return spelled.get(kind) or _numbered(original, chance)


def name(original: str, role: str, lexicon: Lexicon, chance: Random) -> str:
    """`role` is first, last or place. A first name keeps its sex, and a country stays a country."""
    if len(original) == 1:
        return chance.choice(_choices(lexicon, "last"))[0]
    if role == "place":
        role = "country" if original in countries() else "town"
    elif role == "first":
        role = sex_of(original) or ("female" if original.endswith("a") else "male")
    return chance.choice(_choices(lexicon, role))


def in_case_of(original: str, stand_in: str) -> str:
    if original.isupper() and len(original) > 1:
        return stand_in.upper()
    return stand_in.lower() if original.islower() else stand_in


@cache
def _choices(lexicon: Lexicon, role: str) -> list[str]:
    """Single words that take a plain s in the genitive."""
    person, address = lexicon.person, lexicon.address
    listed = {
        "female": person.first_names_female,
        "male": person.first_names_male,
        "last": person.last_names,
        "country": address.countries,
        "town": getattr(address, "cities", None) or _ENGLISH_TOWNS.split(),
    }[role]
    is_place = role in ("country", "town")
    usable = (each for each in listed if each.isalpha() and each[-1] not in "sxzß" and len(each) > 2)
    return sorted({each for each in usable if is_place or each.lower() not in places()})


def _phone(original: str, language: str, chance: Random) -> str:
    dialled = re.match(r"\(?(\+|00)(46|44|1|49)?", original)
    usual = {"sv": "46", "de": "49", "en": "44" if original.startswith("0") else "1"}[language]
    country = (dialled and dialled[2]) or usual
    number = _PHONES[country](chance)
    return f"{dialled[1]}{country} {number.removeprefix('0')}" if dialled else number


def _numbered(original: str, chance: Random) -> str:
    """Of the same shape, and starting with zeros: no IBAN, card, tax number or postcode does."""
    zeros = iter("0" * min(4, sum(map(str.isdigit, original)) - 2))
    number = re.sub(r"\d", lambda _digit: next(zeros, str(chance.randrange(10))), original)
    return re.sub(r"[^\W\d]", "Q", number) if len(original) < 15 else number
