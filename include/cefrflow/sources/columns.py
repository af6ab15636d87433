"""Finds columns by name, and reads their cells as text."""

from collections.abc import Collection, Iterable
from typing import TypeVar

import polars as pl

from cefrflow.config.settings import Columns, plain_name
from cefrflow.errors import InputError, some

_Column = TypeVar("_Column")
USUAL_NAMES = {
    "text": ("text", "sentence", "essay"),
    "label": ("label", "level", "cefr_level", "band", "overall"),
    "question": ("question", "prompt"),
}


def text_names(columns: Columns) -> set[str]:
    return {plain_name(columns.text)} if columns.text else set(USUAL_NAMES["text"])


def matching(header: Iterable[str], names: Iterable[str]) -> list[str]:
    wanted = {plain_name(name) for name in names}
    return [column for column in header if plain_name(column) in wanted]


def find_column(header: list[str], role: str, columns: Columns) -> str | None:
    """The column that plays `role`. Only the text, and a column that the user named, must be there."""
    named: str | None = getattr(columns, role)
    # Of several usual names, the role's own wins.
    found = matching(header, [named]) if named else role in USUAL_NAMES and matching(header, [role])
    found = found or ([] if named else matching(header, USUAL_NAMES.get(role, ())))
    if len(found) > 1:
        raise InputError(f"{' and '.join(found)} could both be the {role} column. Name one in columns.{role}.")
    if not found and (named or role == "text"):
        raise missing_column(header, role, columns)
    return found[0] if found else None


def missing_column(header: Iterable[str], role: str, columns: Columns) -> InputError:
    wanted = getattr(columns, role) or " or ".join(USUAL_NAMES[role])
    # Where the header is missing these are a learner's sentences, which must not reach a log.
    names = [name if len(name) <= 30 and len(name.split()) <= 2 else "…" for name in header if name]
    return InputError(
        f"No column is called {wanted}. The columns are: {some(names, 12) or 'none'}. "
        f"Add a header row, or name the column in columns.{role}."
    )


def beside(inputs: dict[str, _Column], taken: Collection[str]) -> dict[str, _Column]:
    """Input columns under names that no output has: `level` becomes `input_level`."""
    renamed = {}
    for name, column in inputs.items():
        free = name
        while free in taken or (free != name and (free in inputs or free in renamed)):
            free = f"input_{free}"
        renamed[free] = column
    return renamed


def as_text(cells: pl.Series) -> pl.Series:
    """The same strings whichever program saved them: no difference that the eye cannot see, and 7 for 7.0."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"The column {cells.name} holds {cells.dtype.base_type()} values, not text.")
    strings = cells.cast(pl.String)
    if cells.dtype.is_float():
        strings = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    strings = strings.fill_null("").clone()
    # Cleaning is slow, and most cells need none: text below U+0300 is always in NFC.
    untidy = strings.str.contains(r"[\x00\r\xa0\u{300}-\u{10ffff}]|[ \t]\n").arg_true()
    cleaned = strings[untidy].str.replace_many(["\xa0", "\u202f", "\0"], [" ", " ", ""])
    cleaned = cleaned.str.replace_all(r"[ \t]*\r+\n?|[ \t]+\n", "\n").str.normalize("NFC")
    return strings.scatter(untidy, cleaned).str.strip_chars()
