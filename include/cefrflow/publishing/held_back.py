"""What reaches a config while its rows must stay as they are: columns that leave, and stronger pseudonyms."""

from contextlib import suppress

import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.copies import with_copies
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.texts import kept_values
from cefrflow.errors import CefrflowError
from cefrflow.pseudonyms.spans import is_weaker
from cefrflow.publishing.describing import kept_columns, unwanted_columns
from cefrflow.publishing.disguise import Disguise
from cefrflow.publishing.manifest import Subset
from cefrflow.publishing.memory import Lineage
from cefrflow.publishing.rewriting import Copy, with_cells
from cefrflow.results.snapshot import settled
from cefrflow.store.marks import SENTENCE_SUFFIX

_SHOWN = ["id", "document_id", "duplicate_of", "start", "end", "text", "question"]


def held_back(pipeline: Pipeline, branch: Branch, corpus: Corpus, copy: Copy, old: Subset) -> Subset:
    unwanted, disguise = unwanted_columns(pipeline, branch, old.columns), _best_disguise(pipeline, corpus)
    had, new = old.about.protection, disguise.protection
    is_stronger = new != had and not is_weaker(new.level, had.level)
    if not (unwanted or is_stronger):
        return old
    subset = old.model_copy(update={"columns": [column for column in old.columns if column.name not in unwanted]})

    def change(table: pa.Table) -> pa.Table:
        table = table.drop_columns(unwanted)
        return _disguised(table, pipeline, corpus, copy, subset, disguise) if is_stronger else table

    about = old.about.model_copy(update={"protection": new if is_stronger else had})
    return copy.changed(subset, change).model_copy(update={"about": about})


def _best_disguise(pipeline: Pipeline, corpus: Corpus) -> Disguise:
    """Contacts need not wait for a name model that fails or is behind."""
    with suppress(CefrflowError):
        if not (wanted := Disguise(pipeline, corpus)).unexamined_lots:
            return wanted
    return Disguise(pipeline, corpus, "contacts")


def _disguised(
    table: pa.Table, pipeline: Pipeline, corpus: Corpus, copy: Copy, subset: Subset, disguise: Disguise
) -> pa.Table:
    """From the stored texts that the config's own model has read. A row that is none of them leaves."""
    ids = copy.ids.stored(pl.Series("stored_id", table["id"]))
    where = corpus.table.holding([ids, ids.str.replace(SENTENCE_SUFFIX, "")])
    before = Lineage.of(subset).snapshot(corpus, pipeline.split_as)
    texts = before.texts(where, "id", "start", "end", "text", "question", "kept", pl.col("id").alias("stored_id"))
    rows = with_copies(settled(before.with_results(texts)), corpus.store)
    shown = disguise.applied(rows, where, is_split=subset.is_split).collect()
    shown = ids.to_frame().with_row_index("at").join(shown, on="stored_id", maintain_order="left")
    kept = kept_columns(subset.columns)
    keys = [name if name in pipeline.keep else name.removeprefix("input_") for name in kept]
    values = shown.select(kept_values(keys)).select(pl.all().replace("", None))
    columns = {name: shown[name] for name in _SHOWN} | dict(zip(kept, values, strict=True))
    return with_cells(table.take(shown["at"].to_arrow()), {name: cells.to_arrow() for name, cells in columns.items()})
