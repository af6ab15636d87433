"""What the sources hold that the store does not yet. A restored store learns from it whose its dataset's rows are."""

from dataclasses import dataclass, field, replace

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.continuity import former_selves
from cefrflow.pipeline.file_records import Ledger
from cefrflow.pipeline.published_rows import HELD
from cefrflow.pipeline.readings import Queries, ledger_of, read_changes
from cefrflow.pipeline.refusals import refusals
from cefrflow.pipeline.ways import ways_of
from cefrflow.sources.rows import rows_of
from cefrflow.store.store import Store


@dataclass(frozen=True)
class Unread:
    rows: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=dict.fromkeys(HELD, pl.String)))
    erased_in: list[str] = field(default_factory=list)  # the files with rows that are erased, and not among `rows`


def unread_rows(pipeline: Pipeline, store: Store, queries: Queries, *, again: bool = False) -> Unread:
    """It stores no text, but does mark those that are erased. `again` reads the unchanged files too."""
    ledger = ledger_of(files := store.files())
    ways = ways_of(pipeline, store, ledger)
    changed = read_changes(pipeline, ledger, queries, replace(ways, read_all=True) if again else ways)
    formers = former_selves(changed.documents, changed, Ledger(files, ledger, changed.readings))
    refused = refusals(pipeline, changed.documents, formers, store.erasures(), ways.basis.aliases)
    store.shared.add(refused.marks)
    store.note_erased_ids(refused.ids)
    rows = pl.concat(
        rows_of(some.drop_nulls("content"), pipeline.split_as).select(*HELD, "name") for some in changed.documents
    )
    is_erased = pl.col("id").is_in(refused.ids.implode())
    return Unread(rows.filter(~is_erased).select(HELD), rows.filter(is_erased)["name"].unique().to_list())
