"""Which split a row is in. That follows from its learner, else its answer, so it stays as the corpus grows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from cefrflow.sources.documents import hashes

TRAIN, OVERLAP = "train", "overlap"
UNSPLIT = "part"  # what a file's name starts with, in the place of its split
SPLITS = (TRAIN, "validation", "test", OVERLAP)


def with_stem(rows: pl.DataFrame, shares: Mapping[Any, float], key: bytes) -> pl.DataFrame:
    """They need `whose` and `copied`. `stem` is their split, or with no `shares` UNSPLIT."""
    if not shares:
        return rows.with_columns(stem=pl.lit(UNSPLIT))
    copied = rows.with_row_index("at").select("at", "copied").explode("copied").drop_nulls()
    own = _split_of(rows["whose"], shares, key)
    leaking = copied["at"].filter(_split_of(copied["copied"], shares, key) != own.gather(copied["at"]))
    return rows.with_columns(stem=own.scatter(leaking.unique(), OVERLAP))


def _split_of(whose: pl.Series, shares: Mapping[str, float], key: bytes) -> pl.Series:
    """Test is taken from one end and validation from the other, so that changing one share moves only train's rows."""
    drawn = pl.lit(hashes(whose, key).str.head(12).str.to_integer(base=16) / 16**12)
    held_out = pl.when(drawn < shares.get("test", 0)).then(pl.lit("test"))
    held_out_too = held_out.when(drawn >= 1 - shares.get("validation", 0)).then(pl.lit("validation"))
    return pl.select(held_out_too.otherwise(pl.lit(TRAIN))).to_series()
