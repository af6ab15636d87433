"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from cefrflow.errors import InputError
from cefrflow.grading.flags import MOST_CHARACTERS
from cefrflow.sources.batches import BATCH_BYTES
from cefrflow.sources.decoding import Opener
from cefrflow.sources.formats.json_layouts import records_in
from cefrflow.sources.limits import require_length, require_width
from cefrflow.sources.tables import Job, Table

_CELL_BYTES = 100  # in a Python dict


def read_lines(opener: Opener, job: Job) -> Iterator[Table]:
    return read_records(opener, job, by_line=True)


def read_records(opener: Opener, job: Job, *, by_line: bool = False) -> Iterator[Table]:
    """Two passes, since a column may first appear in the last record."""
    records = records_in(opener, job, by_line=by_line)
    keys = _keys((record for _, record in records.numbered()), job)
    whole = records.whole and _table([(None, records.whole)], list(records.whole))
    literal = whole if whole and whole.cells.estimated_size() <= 10 * MOST_CHARACTERS else None
    batch, size = [], 0
    for numbered in records.numbered() if keys else ():
        batch.append(numbered)
        size += _CELL_BYTES * len(keys) + _size(numbered[1])
        if size >= 2 * BATCH_BYTES:
            yield replace(_table(batch, keys), literal=literal)
            batch, size = [], 0
    if batch:
        yield replace(_table(batch, keys), literal=literal)


def _keys(records: Iterable[Any], job: Job) -> list[str]:
    keys: dict[str, None] = {}
    count = cells = others = 0
    for count, record in enumerate(records, 1):
        if not isinstance(record, dict):
            others += 1
            continue
        cells += len(record)
        if not record.keys() <= keys.keys():
            keys |= dict.fromkeys(record)
            require_width(len(keys))
        require_length(count)
    job.cells.spend(8 * (count * len(keys) - cells))
    if others and not keys:
        raise InputError('The file should hold objects, such as {"text": "..."}.')
    return list(keys)


def _size(record: Any) -> int:
    values = record.values() if isinstance(record, dict) else ()
    return sum(len(value) * (1 if type(value) is str else _CELL_BYTES) for value in values if hasattr(value, "__len__"))


def _table(records: list[tuple[Any, Any]], keys: list[str]) -> Table:
    numbers, values = zip(*records, strict=True)
    problems = [None if isinstance(value, dict) else "the row is not a valid JSON object" for value in values]
    rows: list[dict[str, Any]] = [{} if problem else value for value, problem in zip(values, problems, strict=True)]
    columns = [_column(key, [row.get(key) for row in rows], problems) for key in keys]
    return Table.of(pl.DataFrame(columns), numbers, problems)


def _column(name: str, values: list[Any], problems: list[str | None]) -> pl.Series:
    """Keeps a column's type where it has one. Mixed and nested values become their JSON spelling."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and all(abs(value or 0) < 2**53 for value in values):
        return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64, strict=False)
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds != {str}:
        values = [_spelled(value) for value in values]
    for row, value in enumerate(values):
        if value and not value.isascii() and _has_half_a_character(value):
            values[row], problems[row] = None, f"{name} holds half of a Unicode character"
    return pl.Series(name, values, pl.String)


def _spelled(value: Any) -> str | None:
    if value is None or value != value:  # Python and pandas write a missing value as NaN
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[[]]"


def _has_half_a_character(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return True
    return False
