"""The two scales: CEFR levels and IELTS bands."""

import re
from collections.abc import Mapping
from functools import lru_cache
from unicodedata import normalize

LEVELS = ("A1", "A2", "B1", "B2", "C1", "C2")
_LEVEL = re.compile(r"([ABC][12])(?:[.:][1-4]|\.(?:I{1,3}|IV))?(?:\+*|-)")
_LOWEST_BAND = {"C2": 8.5, "C1": 7.0, "B2": 5.5, "B1": 4.0}


@lru_cache(maxsize=1024)
def parse_level(label: str | None) -> str | None:
    """`a2+ `, `A2.1` and `A2.ii` are A2. Anything that is not one level, such as `B`, `3` or `B1-B2`, is None."""
    found = _LEVEL.fullmatch(_spelling(label))
    return found[1] if found else None


def mapped_label(label: str | None, mapping: Mapping[str, str]) -> str | None:
    """`mapping` gives the level or band of labels that do not say it themselves."""
    return next((grade for given, grade in mapping.items() if _spelling(given) == _spelling(label)), label)


def is_number(label: str | None) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)?", _spelling(label)))


def parse_band(label: str | None) -> float | None:
    """`6,5` is 6.5. Anything that is not a whole or half band is None."""
    try:
        band = float(normalize("NFKC", label or "").replace(",", "."))
    except ValueError:
        return None
    return band if 0 <= band <= 9 and (2 * band).is_integer() else None


def level_of_band(band: float) -> str | None:
    """IELTS defines no level below band 4."""
    return next((level for level, lowest in _LOWEST_BAND.items() if band >= lowest), None)


def _spelling(label: str | None) -> str:
    return "".join(normalize("NFKC", label or "").split()).upper().replace(",", ".").removesuffix(".0")
