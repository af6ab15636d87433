"""What made a table of results. Its Parquet file says so, and a model that is trained on it can then say so too."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa

from cefrflow.models.annotator import Annotator

_KEY = b"cefrflow"


@dataclass(frozen=True)
class Provenance:
    model: str
    settings: str  # those that define a result, as JSON

    @classmethod
    def of(cls, annotator: Annotator, model: str) -> Self:
        return cls(model, json.dumps(annotator.defining_settings(), sort_keys=True))

    @classmethod
    def stated_in(cls, schema: pa.Schema) -> Self | None:
        stated = (schema.metadata or {}).get(_KEY)
        return cls(**json.loads(stated)) if stated else None

    def stamp(self, table: pa.Table) -> pa.Table:
        return table.replace_schema_metadata({_KEY: json.dumps(asdict(self))})


def model_label(name: str, identity: str) -> str:
    return f"{name}@{identity[:12]}"
