"""Leaves the learner's words in each row of a table, or gives the row a problem. The same for every format."""

from dataclasses import replace

import polars as pl

from cefrflow.config.sources import Columns
from cefrflow.models.roles import candidate_columns
from cefrflow.sources import garbling
from cefrflow.sources.batches import row_bytes
from cefrflow.sources.limits import MOST_ROW_BYTES
from cefrflow.sources.markup import without_markup
from cefrflow.sources.tables import Table

# Persian needs U+200C. Emoji need U+200D, and their variation selectors, which are not of this category.
_INVISIBLE = r"[\p{Cf}&&\p{Default_Ignorable_Code_Point}--\u{200c}\u{200d}]"


def mended(table: Table, columns: Columns) -> Table:
    """It leaves out rows with nothing in them."""
    table = _without_giants(table)
    roles = _role_columns(table, columns)
    prose = [roles[role] for role in ("text", "question") if role in roles and table.has_columns]
    cells = table.cells.with_columns(without_markup(table.cells[name]) for name in prose)
    cells = cells.with_columns(pl.col(pl.String).str.replace_all(_INVISIBLE, ""))
    filled = table.problems.is_not_null()
    for column in table.cells:
        filled |= (column.str.contains(r"\S") if column.dtype == pl.String else column.is_not_null()).fill_null(False)
    if text := roles.get("text"):
        cells = cells.with_columns(cells[text].str.replace(garbling.NO_ANSWER, ""))
        table = table.rejecting(garbling.is_spelled_value(cells[text]), garbling.NOT_A_STRING)
        is_total = cells[text].str.contains(garbling.SUBTOTAL) & (cells.width > 1)
        table = table.rejecting(is_total.fill_null(False), "the row looks like a total, and not an answer")
    for name in roles.values():
        table = table.rejecting(garbling.is_error_value(cells[name]), garbling.ERROR_VALUE)
        table = table.rejecting(garbling.is_garbled(cells[name]), garbling.GARBLED)
    table = table.with_cells(cells)
    return table if filled.all() or not table.has_columns else table.filter(filled)


def letters(texts: pl.Series) -> pl.Series:
    """What a text has in common with each misreading of it: its ASCII letters and digits, or failing those, all."""
    bare = without_markup(texts).str.replace_all(rf"\s+|{_INVISIBLE}", "")
    ascii_only = bare.str.replace_all("[^A-Za-z0-9]+", "")
    return ascii_only.zip_with(ascii_only.str.contains("[A-Za-z]").fill_null(True), bare)


def _role_columns(table: Table, columns: Columns) -> dict[str, str]:
    """Those that hold strings. A label that cannot be read is null, and costs no row."""
    named = (columns if table.has_columns else Columns()).model_dump(exclude={"label"})
    wanted = {role: name for role, name in named.items() if name or role in ("text", "question")}
    found = {}
    for role, name in wanted.items():
        candidates = candidate_columns(table.cells.columns, role, name)
        if len(candidates) == 1 and table.cells.schema[candidates[0]] == pl.String:
            found[role] = candidates[0]
    return found


def _without_giants(table: Table) -> Table:
    if not (is_giant := row_bytes(table.cells) > MOST_ROW_BYTES).any():
        return table
    emptied = replace(table, cells=table.cells.select(pl.when(~is_giant).then(pl.all()).name.keep()), literal=None)
    return emptied.rejecting(is_giant, f"the row is over {MOST_ROW_BYTES >> 20} MiB")
