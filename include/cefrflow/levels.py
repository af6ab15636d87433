"""The two scales: CEFR levels and IELTS bands."""

from unicodedata import normalize

LEVELS = ("A1", "A2", "B1", "B2", "C1", "C2")
_LOWEST_BAND = {"C2": 8.5, "C1": 7.0, "B2": 5.5, "B1": 4.0}


def parse_level(label: str | None) -> str | None:
    """`a2+ ` is A2. Anything that is not one level, such as `B` or `unrated`, is None."""
    level = "".join(normalize("NFKC", label or "").split()).upper().rstrip("+")
    return level if level in LEVELS else None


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
