"""A table of small JSON values by key."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from cefrflow.store import schemas
from cefrflow.store.table import Table, retrying


@dataclass(frozen=True)
class State:
    folder: str
    read_only: bool = False

    def table(self) -> Table:
        return Table(f"{self.folder}/state", schemas.STATE, ["key"])

    def read(self, key: str) -> Any:
        return self.update(key, lambda saved: saved)

    def update(self, key: str, update: Callable[[Any], Any]) -> Any:
        """Returns `update(saved)`, where saved is None at first, and stores it unless this is read-only."""

        def transaction() -> Any:
            table = self.table()
            found = table.scan().filter(key=key).collect()["value"]
            saved = json.loads(found[0]) if len(found) else None
            value = update(saved)
            if value != saved and not self.read_only:
                table.upsert(pl.DataFrame({"key": [key], "value": [json.dumps(value)]}), "key")
            return value

        return retrying(transaction)
