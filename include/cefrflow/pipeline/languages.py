"""Which texts are in another language than the pipeline's. Each is examined once, for the dataset and the pages."""

from collections.abc import Iterator

import polars as pl
import pyarrow.compute as pc

from cefrflow.annotators.flags import OTHER_LANGUAGE
from cefrflow.language import ENOUGH_CHARACTERS, language_flags
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.store import Store
from cefrflow.store.table import Table, retrying
from cefrflow.store.views import Snapshot

WITH_LANGUAGE_FLAG = (
    pl.when("is_foreign").then(pl.concat_list("flags", pl.lit(OTHER_LANGUAGE))).otherwise("flags").alias("flags")
)


def note_languages(store: Store, language: str) -> None:
    def transaction() -> None:
        known = store.languages()  # opened first, so that an erasure meanwhile makes this start again
        known.replace([], known.stage(_examine_new(known, store.texts(), language)))

    if language != "any":
        retrying(transaction)


def in_another_language(snapshot: Snapshot, language: str) -> pl.Series:
    """Those texts' hashes. If the language was set after the last run, they are examined here."""
    if language == "any":
        return pl.Series("text_hash", [], pl.String)
    known = snapshot.language_table
    verdicts = pl.concat([known.scan(), *(some.lazy() for some in _examine_new(known, snapshot.text_table, language))])
    return verdicts.filter("is_other", language=language).select("text_hash").collect().to_series()


def _examine_new(known: Table, texts: Table, language: str) -> Iterator[pl.DataFrame]:
    short = pl.col("text_hash").hash()  # a sixth of the memory
    examined = known.scan().filter(language=language).select(short)
    new = texts.scan().select(short, "revision").join(examined, on="text_hash", how="anti")
    if (first := new.select(pl.col("revision").min()).collect(engine="streaming").item()) is None:
        return
    recent = Spool(
        rows.with_columns(pl.col("text").str.head(ENOUGH_CHARACTERS))
        for rows in texts.frames(["text_hash", "text"], pc.field("revision") >= first)
    )
    wanted = recent.may_hold("text_hash")
    done = Spool(rows.filter(wanted) for rows in known.frames(["text_hash"], pc.field("language") == language))
    for rows, seen in aligned("text_hash", recent, done):
        some = rows.unique("text_hash").join(seen, on="text_hash", how="anti")
        is_other = pl.Series(list(map(bool, language_flags(some["text"].to_list(), language))), dtype=pl.Boolean)
        yield some.with_columns(language=pl.lit(language), is_other=is_other).drop("text")
