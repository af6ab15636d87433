"""Where a pipeline's tables are. Each call opens the latest version."""

from collections.abc import Iterable, Mapping

import polars as pl
import pyarrow as pa

from cefrflow.hashing import hash_text
from cefrflow.store import schemas
from cefrflow.store.access import listed
from cefrflow.store.table import Table, retrying


class Catalogue:
    def __init__(self, root: str) -> None:
        self.root = root

    def ledger(self) -> Table:
        return Table(f"{self.root}/ledger", schemas.LEDGER, ["present"])

    def answers(self) -> Table:
        return Table(f"{self.root}/answers", schemas.ANSWERS, ["day", "revision", "arrival"], "document_id")

    def results(self, fingerprint: str, stored: Mapping[str, pa.DataType] | None = None) -> Table:
        """A writer gives the columns that the kind has `stored`."""
        schema = pa.schema([*schemas.RESULT, *stored.items()]) if stored else None
        return Table(f"{self.root}/outputs/{fingerprint}", schema, ["computed_at"], "input")

    def fingerprints(self) -> list[str]:
        return sorted(folder.name for folder in listed(f"{self.root}/outputs"))

    def reviews(self) -> Table:
        return Table(f"{self.root}/judgements", schemas.REVIEWS, ["reviewed_at"])

    def name_parts(self) -> Table:
        return Table(f"{self.root}/name_parts", schemas.NAME_PARTS, ["number"])

    def learners(self) -> Table:
        return Table(f"{self.root}/learners", schemas.LEARNERS, [])

    def copies(self) -> Table:
        return Table(f"{self.root}/copies", schemas.COPIES, ["revision"])

    def erased(self) -> Table:
        return Table(f"{self.root}/erased", schemas.ERASED, ["kind"])

    def noted(self, kind: str) -> set[str]:
        return set(self.erased().scan().filter(kind=kind).collect()["value"])

    def note(self, kind: str, values: Iterable[str]) -> None:
        if (given := set(values)) and (new := given - self.noted(kind)):
            retrying(lambda: self.erased().append(pl.DataFrame({"kind": kind, "value": list(new)})))


def reads_question(results: Table) -> bool:
    """Whether the model that gave them did: their keys are then two hashes long."""
    return any(len(key) > len(hash_text("")) for key in results.scan().head(1).collect()["input"])
