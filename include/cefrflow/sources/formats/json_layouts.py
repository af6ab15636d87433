"""Finds the records in a JSON or JSON Lines file, however they are laid out."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from cefrflow.errors import InputError
from cefrflow.models.roles import matching
from cefrflow.sources.decoding import Opener
from cefrflow.sources.formats.json_stream import InvalidJson, JsonStream
from cefrflow.sources.headers import MOST_TITLE_ROWS
from cefrflow.sources.tables import Job


class Records(NamedTuple):
    numbered: Callable[[], Iterator[tuple[int, Any]]]
    whole: dict[str, Any] | None = None  # an object of columns, which could be taken for one record


def records_in(opener: Opener, job: Job, *, by_line: bool) -> Records:
    """Any layout under any suffix, since `datasets` and pandas write lines into .json files."""
    with opener() as file:
        stream = JsonStream(file)
        if stream.peek() == "[":
            return Records(partial(_items, opener, None))
        try:
            keys, lists = _survey(stream)
        except (InvalidJson, RecursionError):
            if _has_lines(opener):
                return Records(partial(_lines, opener))
            raise
    if len(lists) == 1 and not matching(keys, job.text_names):
        return Records(partial(_items, opener, lists[0]))
    with opener() as file:
        document = json.load(file) if keys else {}
    rows = None if by_line else _rows_of(document, job)
    return Records(lambda: enumerate([document] if rows is None else rows, 1), None if rows is None else document)


def _survey(stream: JsonStream) -> tuple[list[str], list[str]]:
    """An object's keys, and those of them that hold a list of objects."""
    keys, lists = [], []
    for key in stream.keys() if stream.peek() else ():
        keys.append(str(key))
        if stream.peek() != "[":
            stream.value()
        elif {isinstance(item, dict) for item in stream.items()} >= {True}:
            lists.append(key)
    stream.expect("")
    return keys, lists


def _rows_of(document: dict[str, Any], job: Job) -> list[Any] | None:
    """As pandas and `datasets` write a table. None if the object is one record."""
    values, texts = list(document.values()), matching(document, job.text_names)
    if isinstance(names := document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        fits = [isinstance(row, list) and len(row) == len(names) for row in rows]
        return [
            dict(zip(map(str, names), row, strict=True)) if fit else None for row, fit in zip(rows, fits, strict=True)
        ]
    if values and all(isinstance(value, dict) for value in values):
        index = dict.fromkeys(key for value in values for key in value) if texts else ()
        return [{name: column.get(key) for name, column in document.items()} for key in index] if texts else values
    if not (texts and all(isinstance(value, list) for value in values)):
        return None
    if len(set(map(len, values))) > 1:
        raise InputError("The lists in the file differ in length, so they are not a table's columns.")
    if len(values[0]) > 1 and not any(" " in str(text) for text in document[texts[0]]):
        return None  # one text's tokens
    return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]


def _items(opener: Opener, key: str | None) -> Iterator[tuple[int, Any]]:
    with opener() as file:
        stream = JsonStream(file)
        for name in [None] if key is None else stream.keys():
            if name == key:
                yield from enumerate(stream.items(), 1)
            else:
                stream.value()
        stream.expect("")


def _has_lines(opener: Opener) -> bool:
    with opener() as file:
        if re.match(r"\s*\{[\r\n]", file.read(1000)):
            return False
    return any(isinstance(record, dict) for _, record in islice(_lines(opener), MOST_TITLE_ROWS + 1))


def _lines(opener: Opener) -> Iterator[tuple[int, Any]]:
    with opener() as file:
        for number, line in enumerate(file, 1):
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                if line.strip():
                    yield number, None
