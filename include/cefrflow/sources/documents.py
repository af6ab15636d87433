"""A table's rows as documents: cleaned, dated, and each with its identity or its reason for rejection."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from cefrflow.config.sources import Columns, DateOrder
from cefrflow.errors import InputError
from cefrflow.grading import flags
from cefrflow.hashing import hash_each, hash_text, learner_hash
from cefrflow.models.roles import matching
from cefrflow.pseudonyms.learners import parts_of
from cefrflow.sources.columns import as_text, role_cells
from cefrflow.sources.dates import needs_order, order_of, parse_dates
from cefrflow.sources.tables import BLANK, Table

_MOST_ID_CHARACTERS = 200
_MOST_ROWS_OF_AN_ID = 1000  # all rows of one id are held in memory together
_TEXT_COLUMNS = "part document_id content reason text question text_hash question_hash label kept learner"
NO_DOCUMENTS = pl.DataFrame(schema={"row": pl.Int64, "date": pl.Date} | dict.fromkeys(_TEXT_COLUMNS.split(), pl.String))


@dataclass(frozen=True)
class IdBasis:
    """What ids depend on besides the rows. The store fixes it, so that no change of the config moves an id."""

    zone: ZoneInfo
    secret: bytes
    other_secrets: Sequence[bytes] = ()
    aliases: dict[str, str] = field(default_factory=dict)  # each learner met so far, by their hash under those
    name_parts: set[str] = field(default_factory=set)  # of those learners
    names: dict[str, str] = field(default_factory=dict)  # as they were given, by their hash

    def learner(self, name: str) -> str:
        self.name_parts.update(parts_of(name, self.secret))
        own = learner_hash(name, self.secret)
        self.names[own] = min(name, self.names.get(own, name))
        self.aliases.update((learner_hash(name, other), own) for other in self.other_secrets)
        return own


class Occurrences:
    """Counts how often each value has come so far, in 8 bytes a value."""

    def __init__(self) -> None:
        self._seen = np.empty(0, np.uint64)

    def count(self, values: pl.Series) -> pl.Series:
        """From 1. Null for a null."""
        keys = values.drop_nulls().hash().to_numpy()
        order = keys.argsort(kind="stable")
        ordered, counts = keys[order], np.empty(len(keys), np.int64)
        after = self._seen.searchsorted(ordered, "right")
        counts[order] = after - self._seen.searchsorted(ordered) + np.arange(len(keys)) - ordered.searchsorted(ordered)
        self._seen = np.insert(self._seen, after, ordered)
        nulls = pl.Series(dtype=pl.Int64).clear(len(values))
        return nulls.scatter(values.is_not_null().arg_true(), counts + 1)


class Documents:
    """Of one file, read in one way. Give it each of the file's tables once, in order."""

    def __init__(
        self, tables: Callable[[], Iterable[Table]], columns: Columns, order: DateOrder, zone: ZoneInfo, basis: IdBasis
    ) -> None:
        self._columns, self._zone, self._basis, self._occurrences = columns, zone, basis, Occurrences()
        self._tables, self._stated_order = tables, order

    @cached_property
    def _order(self) -> DateOrder:
        """Only asked for where it matters, since it must wait for the whole file."""
        dates = (role_cells(table, "date", self._columns) for table in self._tables())
        return order_of(dates) if self._stated_order == "auto" else self._stated_order

    def of(self, table: Table, keep: Sequence[str] = ()) -> pl.DataFrame:
        """One row for each input row. `content` is null where `reason` is not."""
        rows = _cells(table, self._columns, keep)
        rows = _described(rows, self._order if needs_order(rows["date"]).any() else "auto", self._zone, self._basis)
        identity = pl.concat_str(
            pl.col("text_hash", "question_hash", "id_date", "learner").cast(pl.String).fill_null(""), separator="|"
        )
        rows = rows.with_columns(content=hashes(rows.select(identity).to_series()))
        rows = rows.with_columns(content=pl.when(pl.col("reason").is_null()).then("content"))
        rows = rows.with_columns(occurrence=self._occurrences.count(rows["id"].fill_null(rows["content"])))
        crowded = pl.col("id").is_not_null() & (pl.col("occurrence") > _MOST_ROWS_OF_AN_ID)
        return rows.with_columns(
            document_id=pl.when(~crowded).then(pl.coalesce("id", _with_number("content", pl.col("occurrence")))),
            content=pl.when(~crowded).then("content"),
            reason=pl.when(crowded).then(pl.lit(f"the id is on over {_MOST_ROWS_OF_AN_ID:,} rows")).otherwise("reason"),
        ).select(NO_DOCUMENTS.columns)


def _described(rows: pl.DataFrame, order: DateOrder, zone: ZoneInfo, basis: IdBasis) -> pl.DataFrame:
    spelled = rows["date"].drop_nulls().replace("", None).drop_nulls().unique()
    days = {each: parse_dates(spelled, order, each) for each in {zone, basis.zone}}
    dated = {each: {cell: day for cell, day in days[each].items() if isinstance(day, date)} for each in days}
    undated = {cell: why for cell, why in days[zone].items() if isinstance(why, str)}
    learners = {name: basis.learner(name) for name in rows["learner"].drop_nulls().unique() if name}
    questions = {question: hash_text(question) for question in rows["question"].drop_nulls().unique() if question}
    longest = pl.max_horizontal(pl.col("text", "question").str.len_chars())
    return rows.with_columns(
        date=_looked_up("date", dated[zone], pl.Date()),
        id_date=_looked_up("date", dated[basis.zone], pl.Date()),
        id=pl.when(pl.col("id").str.len_chars().is_between(1, _MOST_ID_CHARACTERS)).then("id"),
        learner=_looked_up("learner", learners, pl.String()),
        question=pl.col("question").replace("", None),
        question_hash=_looked_up("question", questions, pl.String()).fill_null(""),
        text_hash=hashes(rows["text"]),
        reason=pl.coalesce(
            "problem",
            pl.when(~pl.col("text").str.contains(f"[^{BLANK}]")).then(pl.lit(flags.FAILURES[flags.EMPTY])),
            pl.when(longest > flags.MOST_CHARACTERS).then(pl.lit(flags.FAILURES[flags.TOO_LONG])),
            pl.when(pl.col("id") == "").then(pl.lit("the id is empty")),
            pl.when(pl.col("id").str.len_chars() > _MOST_ID_CHARACTERS).then(
                pl.lit(f"the id is over {_MOST_ID_CHARACTERS} characters")
            ),
            _looked_up("date", undated, pl.String()),
        ),
    )


def hashes(texts: pl.Series, key: bytes = b"") -> pl.Series:
    return pl.Series(hash_each(texts.cast(pl.Binary).to_list(), key), dtype=pl.String)


def numbered(column: str, *within: str) -> pl.Expr:
    """The value, with -2, -3 and so on after its later occurrences."""
    return _with_number(column, pl.int_range(1, pl.len() + 1).over(column, *within))


def _with_number(column: str, occurrence: pl.Expr) -> pl.Expr:
    return pl.when(occurrence > 1).then(pl.format("{}-{}", column, occurrence)).otherwise(column)


def _looked_up(column: str, values: dict[str, date] | dict[str, str], dtype: pl.DataType) -> pl.Expr:
    if not values:
        return pl.lit(None, dtype)
    return pl.col(column).replace_strict(list(values), list(values.values()), default=None, return_dtype=dtype)


def _cells(table: Table, columns: Columns, keep: Sequence[str]) -> pl.DataFrame:
    frame = pl.DataFrame(
        [table.rows, table.problems, *(role_cells(table, role, columns) for role in Columns.model_fields)]
    )
    kept = {name: matching(table.cells.columns, [name]) for name in keep if table.has_columns}
    if twice := [name for name, found in kept.items() if len(found) > 1]:
        raise InputError(f"Two columns are called {twice[0]}. Rename one.")
    values = pl.DataFrame([as_text(table.cells[found[0]]).alias(name) for name, found in kept.items() if found])
    return frame.with_columns(
        part=pl.lit(table.part, pl.String),
        kept=values.to_struct().struct.json_encode() if values.width else pl.lit(None, pl.String),
    )


def stated_licenses(table: Table) -> set[str]:
    """UniversalCEFR states a licence in each row."""
    found = (table.cells[name] for name in matching(table.cells.columns, ["license", "licence"]))
    stated = {name for cells in found if cells.dtype == pl.String for name in as_text(cells.unique())}
    return {name for name in stated if 0 < len(name) <= 100}
