"""What the sources hold that the store does not yet. A restored store learns from it whose its dataset's rows are."""

from dataclasses import dataclass, field, replace

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.changed_files import Queries, read_changes
from cefrflow.corpus.continuity import former_selves
from cefrflow.corpus.ledger import Ledger, file_records
from cefrflow.corpus.purge import note_losses
from cefrflow.corpus.redaction import erasures_of
from cefrflow.corpus.refusals import refusals
from cefrflow.corpus.texts import every_text, with_sentences
from cefrflow.corpus.ways import ways_of
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store

HELD = ["id", "document_id", "text_hash"]


@dataclass(frozen=True)
class Unread:
    rows: Spool = field(default_factory=lambda: Spool([pl.DataFrame(schema=dict.fromkeys(HELD, pl.String))]))
    erased_in: list[str] = field(default_factory=list)  # the files with words that are erased, and not among `rows`


def unread_rows(pipeline: Pipeline, store: Store, queries: Queries, *, again: bool = False) -> Unread:
    """It stores no text, but does mark those that are erased. `again` reads the unchanged files too."""
    recorded = file_records(ledger := store.ledger())
    ways = ways_of(pipeline, store, recorded)
    changed = read_changes(pipeline, recorded, queries, replace(ways, read_all=True) if again else ways)
    formers = former_selves(changed.documents, changed, Ledger(ledger, recorded, changed.readings))
    refused = refusals(pipeline, changed.documents, formers, erasures_of(store), ways.basis.aliases)
    store.shared.add(refused.marks)
    note_losses(store, refused.touched)
    rows = refused.documents.map(
        lambda some: every_text(with_sentences(some.drop_nulls("content"), pipeline.split_as)).select(HELD)
    )
    return Unread(rows, refused.touched["name"].unique().to_list())
