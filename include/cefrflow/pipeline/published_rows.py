"""Compares the rows of a published dataset with the store."""

from collections.abc import Iterable

import polars as pl

from cefrflow.publishing.rewriting import ROWS, Copy
from cefrflow.sources.documents import hashes
from cefrflow.store.erasures import Erasures

HELD = ["id", "document_id", "text_hash"]


def strangers(copy: Copy, paths: Iterable[str], held: pl.DataFrame) -> pl.DataFrame:
    """The rows that are not among `held` by their id and, where it is published, their text. They gain `text_hash`."""
    found = [pl.DataFrame(schema=ROWS | {"text_hash": pl.String})]
    for path in paths:
        rows = copy.rows(path)
        rows = rows.with_columns(
            text_hash=pl.when(pl.col("text").is_not_null()).then(hashes(rows["text"].fill_null("")))
        )
        same_id = held.filter(pl.col("id").is_in(rows["id"].implode()))
        key = ["id", "text_hash"] if rows["text"].count() else ["id"]
        found.append(rows.join(same_id, on=key, how="anti"))
    return pl.concat(found)


def are_erased(rows: pl.DataFrame, erasures: Erasures, erased_ids: set[str]) -> pl.Series:
    """Of strangers. Nobody knows their learners, so equal words are enough."""
    ids = pl.Series(list(erased_ids), dtype=pl.String).implode()
    by_id = (rows["id"].is_in(ids) | rows["document_id"].is_in(ids)).fill_null(False)
    # A whole row is an answer by itself, even if its file has no ids.
    version = pl.when(pl.col("start").is_null()).then(pl.int_range(pl.len())).otherwise(-1)
    described = rows.with_columns(
        pl.col("document_id").fill_null(""), revision=version, learner=pl.lit(None, pl.String)
    )
    return by_id | erasures.covers(described)


def unaccounted(rows: pl.DataFrame, documents: pl.DataFrame, heirs: pl.DataFrame) -> pl.DataFrame:
    """Those whose document is not among `documents`, and whose words no row of `heirs` gives under another id."""
    occurrence = pl.int_range(pl.len()).over("text_hash").alias("occurrence")
    absent = rows.join(documents, on="document_id", how="anti").with_columns(occurrence)
    return absent.join(heirs.select("text_hash", occurrence), on=["text_hash", "occurrence"], how="anti")
