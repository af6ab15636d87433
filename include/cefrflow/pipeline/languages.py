"""Which texts are in another language than the pipeline's. Each is examined once, for the dataset and the pages."""

import polars as pl

from cefrflow.annotators.flags import OTHER_LANGUAGE
from cefrflow.language import language_flags
from cefrflow.store.schemas import LANGUAGES
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import Snapshot

_TEXTS_AT_A_TIME = 20_000
WITH_LANGUAGE_FLAG = (
    pl.when("is_foreign").then(pl.concat_list("flags", pl.lit(OTHER_LANGUAGE))).otherwise("flags").alias("flags")
)


def note_languages(store: Store, language: str) -> None:
    def transaction() -> None:
        known = store.languages()  # opened first, so that an erasure meanwhile makes this start again
        if (found := _examine_new(known, store.texts().scan(), language)).height:
            known.append(found)

    if language != "any":
        retrying(transaction)


def in_another_language(snapshot: Snapshot, language: str) -> pl.Series:
    """Those texts' hashes. If the language was set after the last run, they are examined here."""
    if language == "any":
        return pl.Series("text_hash", [], pl.String)
    known = snapshot.language_table
    verdicts = pl.concat([known.scan(), _examine_new(known, snapshot.texts, language).lazy()])
    return verdicts.filter("is_other", language=language).select("text_hash").collect().to_series()


def _examine_new(known: Table, texts: pl.LazyFrame, language: str) -> pl.DataFrame:
    found = [pl.DataFrame(schema=pl.Schema(LANGUAGES))]
    new = texts.join(known.scan().filter(language=language), on="text_hash", how="anti")
    if (first := new.select(pl.col("revision").min()).collect().item()) is not None:
        recent = new.filter(pl.col("revision") >= first).select("text_hash", "text")
        for some in recent.collect_batches(chunk_size=_TEXTS_AT_A_TIME):
            is_other = pl.Series(list(map(bool, language_flags(some["text"].to_list(), language))), dtype=pl.Boolean)
            found.append(some.select(language=pl.lit(language), text_hash="text_hash", is_other=is_other))
    return pl.concat(found).unique()
