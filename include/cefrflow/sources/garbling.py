"""Tells a cell that holds something other than a learner's words."""

import polars as pl

GARBLED = "the row has garbled letters, as when a file mixes encodings or is cut short; save it again as UTF-8"
ERROR_VALUE = "a cell holds a spreadsheet's error value; a text that starts with =, + or - is taken for a formula"
NOT_A_STRING = "the text is a list or an object, such as a list of tokens; join it into one string"

# Excel's in English, Swedish and German, and LibreOffice's.
_ERROR_VALUE = (
    r"^(#(NAME|NAMN)\?|#(VALUE|VÄRDEFEL|WERT|REF|REFERENS|BEZUG|DIV/0|DIVISION/0|NUM|OGILTIGT|ZAHL|NULL|SKÄRNING"
    r"|SPILL|CALC|ERROR|SAKNAS)!|#N/A|#NV|(Err|Fel|Fehler):\d{3})$"
)
_SPELLED_VALUE = r"""^(\[\s*(".*"|'.*'|\[.*\]|\{.*\}|[\d.]+(,\s*[\d.]+)+)?\s*\]|\{\s*(["'].*["']\s*:.*)?\})$"""
NO_ANSWER = r"^\s*([-–—]+|```)\s*$"  # Moodle writes a dash, and a table pasted from a chat ends in a fence
SUBTOTAL = r"(?i)^\s*(totalt?|summa|summe|gesamt|average):?\s*$"
# Garbling always brings other characters than these, and ftfy is slow.
_UNUSUAL = r"[^\x00-\x7fåäöüßéÅÄÖÜ’]"


def is_garbled(cells: pl.Series) -> pl.Series:
    found = cells.str.contains("\ufffd", literal=True).fill_null(False)
    if len(unusual := cells.str.contains(_UNUSUAL).arg_true()):
        from ftfy.badness import is_bad

        # Swedish opens a quotation with ”, and ftfy takes ”Å” for garbling.
        texts = cells[unusual].str.replace_all(r"”([ÅÄÖ])", "$1")
        found = found.scatter(unusual.filter(pl.Series(map(is_bad, texts), dtype=pl.Boolean)), True)
    return found


def is_error_value(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_ERROR_VALUE).fill_null(False)


def is_spelled_value(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_SPELLED_VALUE).fill_null(False)


def is_no_text(texts: pl.Series) -> pl.Series:
    return is_garbled(texts) | is_error_value(texts) | is_spelled_value(texts) | texts.str.contains(NO_ANSWER)
