"""One pipeline's tables."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError
from cefrflow.store import schemas
from cefrflow.store.table import Table, retrying


@dataclass(frozen=True)
class Erased:
    ids: frozenset[str]
    learners: frozenset[str]

    def covers(self, *id_columns: str) -> pl.Expr:
        if not (self.ids or self.learners):
            return pl.lit(False)
        by_id = (pl.col(column).is_in(list(self.ids)) for column in id_columns)
        return pl.any_horizontal(*by_id, pl.col("learner").is_in(list(self.learners))).fill_null(False)


class Store:
    """Each method that names a table opens its latest version."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.root = f"{pipeline.store}/{pipeline.name}"
        if "://" not in self.root:
            Path(pipeline.store).mkdir(parents=True, exist_ok=True, mode=0o750)
        fresh = {"format": schemas.FORMAT_VERSION, "secret": secrets.token_hex(32)}
        about = self.update_state("store", lambda saved: saved or fresh)
        if about["format"] > schemas.FORMAT_VERSION:
            raise ConfigError(f"The store {self.root} was written by a newer cefrflow. Upgrade cefrflow to use it.")
        self.secret = bytes.fromhex(about["secret"])

    def files(self) -> Table:
        return Table(f"{self.root}/files", schemas.FILES, ["present"])

    def texts(self) -> Table:
        return Table(f"{self.root}/texts", schemas.TEXTS, ["day", "revision", "mirror"])

    def results(self) -> Table:
        # Small row groups let vectors be read in bounded memory.
        return Table(f"{self.root}/results", schemas.RESULTS, ["computed_at"], "fingerprint", rows_per_group=4096)

    def reviews(self) -> Table:
        return Table(f"{self.root}/reviews", schemas.REVIEWS, ["reviewed_at"])

    def erasures(self) -> Table:
        return Table(f"{self.root}/erased", schemas.ERASED, ["kind"])

    def state(self) -> Table:
        return Table(f"{self.root}/state", schemas.STATE, ["key"])

    def erased(self) -> Erased:
        rows = self.erasures().scan().collect()
        return Erased(*(frozenset(rows.filter(kind=kind)["value"]) for kind in ("id", "learner")))

    def read_state(self, key: str) -> Any:
        return self.update_state(key, lambda saved: saved)

    def update_state(self, key: str, update: Callable[[Any], Any]) -> Any:
        """Stores `update(saved)`, where saved is None at first, and returns it."""

        def transaction() -> Any:
            state = self.state()
            found = state.scan().filter(key=key).collect()["value"]
            saved = json.loads(found[0]) if len(found) else None
            value = update(saved)
            if value != saved:
                state.upsert(pl.DataFrame({"key": [key], "value": [json.dumps(value)]}), "key")
            return value

        return retrying(transaction)
