"""Lists what pseudonyms replace, for a person to check. It holds the originals, so it is never published."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.errors import ConfigError
from cefrflow.pseudonyms.ids import KeyedIds
from cefrflow.publishing.disguise import Disguise
from cefrflow.store.store import Store, viewable

_COLUMNS = pl.Schema(
    {"document_id": pl.String, "column": pl.String, "start": pl.Int32, "end": pl.Int32}
    | dict.fromkeys(("kind", "stand_in", "original"), pl.String)
)


def replacement_tables(pipeline: Pipeline) -> Iterator[pa.Table]:
    """A row for each replacement, under its answer's published id. `start` and `end` are in the original."""
    if pipeline.publish.protection == "none":
        raise ConfigError(f"{pipeline.name} replaces nothing. Set publish.pseudonymize to contacts or names.")
    with viewable(pipeline) as pipeline:
        store = Store(pipeline, read_only=True)
        for answers in Disguise(pipeline, Corpus(store)).replacements(IS_CURRENT):
            rows = [
                (answer["document_id"], name.removeprefix("kept "), *change, field.original[change.start : change.end])
                for answer, fields in answers
                for name, field in fields.items()
                for change in field.changes
            ]
            found = pl.DataFrame(rows, _COLUMNS, orient="row")
            found = KeyedIds(store.secret).keyed(
                found.with_columns(id="document_id", duplicate_of=pl.lit(None, pl.String))
            )
            yield found.select("id", *_COLUMNS.names()[1:-2], "original", "stand_in").to_arrow()
