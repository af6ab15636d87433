"""The checks that stand between the store and the published dataset."""

from collections.abc import Sequence
from itertools import chain
from typing import TypedDict

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.audit import missing_answers
from cefrflow.corpus.corpus import STANDS, Corpus
from cefrflow.corpus.ingest import Ingested
from cefrflow.corpus.texts import WORDS
from cefrflow.errors import GateError
from cefrflow.publishing.manifest import Subset
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.strangers import without_heirs
from cefrflow.results.pin import pin_model
from cefrflow.results.plan import Shard, require_planned_model, still_pending
from cefrflow.results.snapshot import Snapshot
from cefrflow.results.tally import Tally, tally_of
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.schemas import MISREAD
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store

# Editing one document in a small dataset is not a mass removal.
_ALWAYS_REMOVABLE = 5
_UNCHANGED = "Nothing was published."


class Passed(TypedDict):
    sanitized: int
    failed: int


def gate(
    pipeline: Pipeline, ingested: Ingested | None = None, shards: Sequence[Shard] = (), annotator: str | None = None
) -> Passed:
    """Rejects are judged on what this run read, so an old bad file does not block later nights."""
    if ingested and ingested["rejected"] > pipeline.gate.max_rejected * ingested["rows"]:
        raise GateError(
            f"{ingested['rejected']} of the {ingested['rows']} rows or files just read were rejected, which is over "
            f"gate.max_rejected ({pipeline.gate.max_rejected:.0%}). {_UNCHANGED} `cefrflow status` gives the reasons. "
            "The next run publishes the rest, and so does `cefrflow publish`."
        )
    corpus, tallies = Corpus(Store(pipeline)), []
    require_every_row_stored(corpus.store)
    for branch in pipeline.chosen(annotator):
        pin, own = pin_model(branch, corpus.store), [shard for shard in shards if shard["annotator"] == branch.name]
        for shard in own:
            require_planned_model(pin, shard)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        tallies.append(tally := tally_of(branch, pin, snapshot))
        may_be_undone = own and (tally.pending_lots() or own[0]["computed_after"])
        if may_be_undone and (undone := still_pending(snapshot, own).height):
            raise GateError(f"{undone} planned texts have neither a result nor a reject. {_UNCHANGED} Run it again.")
        check_results(pipeline, tally)
    return Passed(
        sanitized=sum(each.total("sanitized") for each in tallies), failed=sum(each.total("failed") for each in tallies)
    )


def require_every_row_stored(store: Store) -> None:
    if count := missing_answers(store):
        raise GateError(
            f"{count} input rows are neither texts nor rejects in {store.root}. {_UNCHANGED} Restore the store."
        )


def check_results(pipeline: Pipeline, tally: Tally) -> None:
    faulty, texts = tally.total("sanitized") + tally.total("broke"), tally.total("rows") + tally.total("failed")
    if faulty > pipeline.gate.max_sanitized * texts:
        raise GateError(
            f"The model's output was not finite for {faulty} of {texts} texts, which is over "
            f"gate.max_sanitized ({pipeline.gate.max_sanitized:.0%}). {_UNCHANGED} Check the model and the GPU, then "
            "run with --recompute."
        )


def check_removal(pipeline: Pipeline, corpus: Corpus, tally: Tally, copy: Copy, old: Subset, new: Subset) -> None:
    """Rows that are added do not make up for rows that are lost."""
    allowed = max(pipeline.gate.max_removed * old.rows, _ALWAYS_REMOVABLE)
    shrinkage, staying = max(0, old.rows - new.rows), set(new.paths)
    leaving = [file for file in old.files if file.path in copy.head.paths and file.path not in staying]
    if max(shrinkage, sum(file.rows for file in leaving)) <= allowed:
        return
    texts = pl.col("sentences").list.len().fill_null(1) if old.is_split else pl.lit(1)
    left = corpus.table.scan().filter(~STANDS).select(texts.alias("texts"), "status").select(pl.sum("texts"))
    if shrinkage + left.collect(engine="streaming").item() + tally.total("pending") + tally.total("failed") <= allowed:
        return  # no more can be lost, so most nights download nothing
    published = Spool(chain([_NO_DOCUMENTS], (copy.rows(file.path).select("document_id") for file in leaving)))
    # What an earlier release misread was never the learner's text, and is no loss.
    misread = Spool(corpus.table.frames(["document_id"], pl.col("status") == MISREAD))
    genuine = published.join(misread, ["document_id"], "anti")
    # With `split`, an edit can take sentences from an answer that stays. Without it, sentences may merge.
    lost = max(0, shrinkage - published.height + genuine.height) if new.is_split else 0
    if lost <= allowed:
        built = (pl.read_parquet(copy.scratch / path, columns=["id"], glob=False) for path in staying - copy.head.paths)
        built = (pl.DataFrame(copy.ids.stored(rows["id"])) for rows in built)
        document = pl.col("id").str.replace(SENTENCE_SUFFIX, "") if new.is_split else pl.col("id")
        written = Spool(chain([_NO_DOCUMENTS], (rows.select(document_id=document) for rows in built)))
        absent = genuine.join(written, ["document_id"], "anti")
        newcomers = written.join(published, ["document_id"], "anti")
        lost = absent.height if absent.height <= allowed else _without_heirs(absent, newcomers, corpus)
    if lost > allowed:
        raise GateError(
            f"The dataset would lose {lost} rows in going from {old.rows} rows to {new.rows}, which is over "
            f"gate.max_removed ({pipeline.gate.max_removed:.0%}). {_UNCHANGED} Restore the source or the store. If the "
            "removal is meant, set gate.max_removed to 1 for one run."
        )


def _without_heirs(absent: Spool, newcomers: Spool, corpus: Corpus) -> int:
    """An answer whose words come back under a new id is not lost. That follows from naming another column."""

    def words_of(documents: Spool) -> Spool:
        stored = corpus.table.frames(where=corpus.table.holding(rows["document_id"] for rows in documents))
        versions = Spool(rows.select("document_id", "revision", text_hash=WORDS.hash()) for rows in stored)
        return Spool(
            wanted.unique().join(some.sort("revision").unique("document_id", keep="last"), on="document_id", how="left")
            for wanted, some in aligned("document_id", documents, versions)
        )

    return absent.join(without_heirs(words_of(absent), words_of(newcomers)), ["document_id"], "semi").height


_NO_DOCUMENTS = pl.DataFrame(schema={"document_id": pl.String})
