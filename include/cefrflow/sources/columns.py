"""A table's cells as text, by their role."""

import polars as pl

from cefrflow.config.sources import Columns
from cefrflow.errors import InputError
from cefrflow.models.roles import find_column
from cefrflow.sources.tables import Table


def role_cells(table: Table, role: str, columns: Columns) -> pl.Series:
    """Null where the file has no such column, and empty where a cell is."""
    name = find_column(table.cells.columns, role, getattr(columns, role) if table.has_columns else None)
    cells = as_text(table.cells[name]) if name else pl.Series(dtype=pl.String).clear(len(table.rows))
    if role == "learner" and table.learner:
        cells = cells.replace("", None).fill_null(table.learner)
    return cells.alias(role)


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
    if untidy.is_empty():
        return strings.str.strip_chars()
    cleaned = strings[untidy].str.replace_many(["\xa0", "\u202f", "\0"], [" ", " ", ""])
    cleaned = cleaned.str.replace_all(r"[ \t]*\r+\n?|[ \t]+\n", "\n").str.normalize("NFC")
    return strings.scatter(untidy, cleaned).str.strip_chars()
