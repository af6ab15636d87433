"""A table's rows as documents: cleaned, dated, and each with its identity or its reason for rejection."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.annotators import flags
from cefrflow.column_names import find_column, matching
from cefrflow.config.settings import Columns, DateOrder
from cefrflow.errors import InputError
from cefrflow.hashing import hash_each, hash_text
from cefrflow.sources.columns import as_text
from cefrflow.sources.dates import parse_dates
from cefrflow.sources.tables import BLANK, Table

_MOST_ID_CHARACTERS = 200
_TEXT_COLUMNS = "part document_id content reason text question text_hash question_hash label kept learner"
NO_DOCUMENTS = pl.DataFrame(schema={"row": pl.Int64, "date": pl.Date} | dict.fromkeys(_TEXT_COLUMNS.split(), pl.String))


def role_cells(table: Table, role: str, columns: Columns) -> pl.Series:
    """Null where the file has no such column, and empty where a cell is."""
    name = find_column(table.cells.columns, role, getattr(columns, role) if table.has_columns else None)
    cells = as_text(table.cells[name]) if name else pl.repeat(None, len(table.rows), dtype=pl.String, eager=True)
    return cells.alias(role)


def learner_hash(learner: str, secret: bytes) -> str:
    return hash_text(" ".join(unicodedata.normalize("NFC", learner).casefold().split()), secret)


@dataclass(frozen=True)
class IdBasis:
    """What ids depend on besides the rows. The store fixes it, so that no change of the config moves an id."""

    zone: ZoneInfo
    secret: bytes
    other_secrets: Sequence[bytes] = ()
    aliases: dict[str, str] = field(default_factory=dict)  # each learner met so far, by their hash under those

    def learner(self, name: str) -> str:
        own = learner_hash(name, self.secret)
        self.aliases.update((learner_hash(name, other), own) for other in self.other_secrets)
        return own


def read_documents(
    tables: list[Table], columns: Columns, keep: list[str], order: DateOrder, zone: ZoneInfo, basis: IdBasis
) -> pl.DataFrame:
    """One row for each input row of a file. `content` is null where `reason` is not."""
    if not tables:
        return NO_DOCUMENTS
    rows = pl.concat([_cells(table, columns, keep) for table in tables])
    spelled = rows["date"].drop_nulls().replace("", None).drop_nulls().unique()
    days = {each: parse_dates(spelled, order, each) for each in {zone, basis.zone}}
    dated = {each: {cell: day for cell, day in days[each].items() if isinstance(day, date)} for each in days}
    undated = {cell: why for cell, why in days[zone].items() if isinstance(why, str)}
    learners = {name: basis.learner(name) for name in rows["learner"].drop_nulls().unique() if name}
    questions = {question: hash_text(question) for question in rows["question"].drop_nulls().unique() if question}
    longest = pl.max_horizontal(pl.col("text", "question").str.len_chars())
    rows = rows.with_columns(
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
    identity = pl.concat_str(
        pl.col("text_hash", "question_hash", "id_date", "learner").cast(pl.String).fill_null(""), separator="|"
    )
    rows = rows.with_columns(content=hashes(rows.select(identity).to_series()))
    rows = rows.with_columns(content=pl.when(pl.col("reason").is_null()).then("content"))
    rows = rows.with_columns(document_id=pl.coalesce("id", numbered("content")))
    return rows.select(NO_DOCUMENTS.columns)


def hashes(texts: pl.Series, key: bytes = b"") -> pl.Series:
    return pl.Series(hash_each(texts.cast(pl.Binary).to_list(), key), dtype=pl.String)


def numbered(column: str, *within: str) -> pl.Expr:
    """The value, with -2, -3 and so on after its later occurrences."""
    occurrence = pl.int_range(1, pl.len() + 1).over(column, *within)
    return pl.when(occurrence > 1).then(pl.format("{}-{}", column, occurrence)).otherwise(column)


def _looked_up(column: str, values: dict[str, date] | dict[str, str], dtype: pl.DataType) -> pl.Expr:
    if not values:
        return pl.lit(None, dtype)
    return pl.col(column).replace_strict(list(values), list(values.values()), default=None, return_dtype=dtype)


def _cells(table: Table, columns: Columns, keep: list[str]) -> pl.DataFrame:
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


def stated_licenses(tables: list[Table]) -> set[str]:
    """UniversalCEFR states a licence in each row."""
    found = (table.cells[name] for table in tables for name in matching(table.cells.columns, ["license", "licence"]))
    stated = {name for cells in found if cells.dtype == pl.String for name in as_text(cells.unique())}
    return {name for name in stated if 0 < len(name) <= 100}
