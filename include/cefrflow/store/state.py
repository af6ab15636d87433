"""A table of small JSON values by key."""

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from cefrflow.store import schemas
from cefrflow.store.table import Table, retrying


class State:
    def __init__(self, folder: str, read_only: bool = False) -> None:
        self._folder, self._read_only = folder, read_only
        self._read: tuple[Table, dict[str, str]] | None = None

    def table(self) -> Table:
        return Table(f"{self._folder}/state", schemas.STATE, ["key"])

    def read(self, key: str) -> Any:
        return self.update(key, lambda saved: saved)

    def update(self, key: str, update: Callable[[Any], Any]) -> Any:
        """Returns `update(saved)`, where saved is None at first, and stores it unless this is read-only."""

        def transaction() -> Any:
            table, values = self._latest()
            saved = json.loads(values.get(key, "null"))
            value = update(saved)
            if value != saved and not self._read_only:
                self._read, values = None, values | {key: json.dumps(value)}
                table.overwrite([pl.DataFrame({"key": list(values), "value": list(values.values())})])
                self._read = table, values
            return value

        return retrying(transaction)

    def _latest(self) -> tuple[Table, dict[str, str]]:
        read, self._read = self._read, None
        if not (read and read[0].is_latest()):
            table = self.table()
            read = table, dict(table.scan().collect().rows())
        self._read = read
        return read
