"""JSON and JSON Lines."""

import json
import re
from typing import Any

import polars as pl

from cefrflow.column_names import matching
from cefrflow.config.settings import Columns
from cefrflow.errors import InputError
from cefrflow.sources.columns import text_names
from cefrflow.sources.tables import Table, require_width


def read_records(content: str, columns: Columns) -> Table:
    """Either layout under either suffix, since `datasets` and pandas write lines into .json files."""
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        lines = re.split(r"\r*\n|\r", content)  # not splitlines: U+2028 may stand inside a string
        records = {number: _parse(line) for number, line in enumerate(lines, 1) if line.strip()}
        if content.lstrip().startswith(("[", "{\n", "{\r")) or not any(map(_is_record, records.values())):
            raise InputError(f"The file is not valid JSON: {error}.") from error
        return _table(records)
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list) and value and _is_record(value[0])]
        is_wrapper = len(lists) == 1 and not matching(document, text_names(columns))
        document = lists[0] if is_wrapper else [document]
    if not isinstance(document, list):
        raise InputError("The file should hold a list of objects, or one object on each line.")
    return _table(dict(enumerate(document, 1)))


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError:
        return None


def _is_record(value: Any) -> bool:
    return isinstance(value, dict)


def _table(records: dict[int, Any]) -> Table:
    problems = [None if _is_record(record) else "the row is not a valid JSON object" for record in records.values()]
    rows: list[dict[str, Any]] = [
        {} if problem else record for record, problem in zip(records.values(), problems, strict=True)
    ]
    keys = dict.fromkeys(key for row in rows for key in row)
    require_width(len(keys))
    if not keys and any(problems):
        raise InputError('The file should hold objects, such as {"text": "..."}.')
    columns = [_column(key, [row.get(key) for row in rows], problems) for key in keys]
    return Table.of(pl.DataFrame(columns), list(records), problems) if keys else Table.of(pl.DataFrame(), [])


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
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _has_half_a_character(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return True
    return False
