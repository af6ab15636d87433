"""Pseudonyms for a table that is in no store. Its key is made anew each time, and kept nowhere."""

from collections.abc import Callable, Sequence
from secrets import token_bytes

import polars as pl

from cefrflow.errors import InputError
from cefrflow.grading.flags import MOST_CHARACTERS
from cefrflow.hashing import learner_hash
from cefrflow.models.loaded import Loaded
from cefrflow.models.roles import beside
from cefrflow.pseudonyms.learners import Learners, parts_of
from cefrflow.pseudonyms.replacing import Pseudonymizer
from cefrflow.pseudonyms.spans import WORD, Span

_REPLACED = pl.List(pl.Struct({"start": pl.Int64, "end": pl.Int64, "kind": pl.String}))


def names_by_text(
    model: Loaded, cells: pl.DataFrame, bar: Callable[[int], Callable[[int], object]]
) -> dict[str, list[Span]]:
    texts = list({cell: None for column in cells for cell in column.drop_nulls() if WORD.search(cell)})
    found = model.score_in_order(texts, None, bar(len(texts))).details["names"]
    if None in found:
        raise InputError(f"A cell has over {MOST_CHARACTERS:,} characters. Split it.")
    return {text: [Span(**span) for span in spans] for text, spans in zip(texts, found, strict=True)}


def pseudonymized(
    table: pl.DataFrame, columns: Sequence[str], learners: Sequence[str], names: dict[str, list[Span]], language: str
) -> pl.DataFrame:
    """The first of `columns` is the text, which `replaced` describes. The columns in `learners` become codes."""
    key = token_bytes(32)
    pupils = {name for column in learners for name in table[column].cast(pl.String).drop_nulls() if name.strip()}
    known = Learners(dict.fromkeys((part for name in pupils for part in parts_of(name, key)), 0), key)
    rows = [
        Pseudonymizer(known, language).replace([cell or "" for cell in cells], names, str(row))
        for row, cells in enumerate(table.select(columns).iter_rows())
    ]
    shown = (
        pl.when(pl.col(name).is_not_null())
        .then(pl.Series([row[place].text for row in rows], dtype=pl.String))
        .alias(name)
        for place, name in enumerate(columns)
    )
    codes = {name: learner_hash(name, key)[:12] for name in pupils}
    table = table.with_columns(*shown, pl.col(learners).cast(pl.String).replace(codes))
    replaced = [[Span(*change[:3])._asdict() for change in row[0].changes] for row in rows]
    return pl.DataFrame(beside(table.to_dict(), taken=["replaced"])).with_columns(
        pl.Series("replaced", replaced, _REPLACED)
    )
