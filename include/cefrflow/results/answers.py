"""Gives each sentence its whole answer's level."""

import numpy as np
import polars as pl

from cefrflow.corpus.corpus import IS_CURRENT
from cefrflow.grading.answers import Combination, Profiles
from cefrflow.grading.calibration import FEWEST_LABELS
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE, expected_place
from cefrflow.results.snapshot import Snapshot, raw_of
from cefrflow.store.spool import Spool, aligned

DOCUMENT_COLUMNS = ["document_level", "document_level_low", "document_level_high", "document_calibrated"]
# A new fit rewrites the dataset, so it waits until there are a quarter more labels. The last is 3,469.
_LABELS_USED = [round(FEWEST_LABELS * 1.25**step) for step in range(20)]


def with_expected(results: pl.DataFrame) -> pl.DataFrame:
    """They gain `expected`, a place on the scale."""
    places = expected_place(LEVEL_SCALE.probabilities(raw_of(results))) if results.height else np.empty(0)
    return results.with_columns(expected=pl.Series(places, dtype=pl.Float64))


def graded_sentences(snapshot: Snapshot, where: pl.Expr) -> Spool:
    """Of the answers that `where` chooses, with `expected` and `tokens`."""
    return snapshot.with_results(snapshot.texts(where), ["tokens", "raw"], lambda some: with_expected(some).drop("raw"))


def combination_for(snapshot: Snapshot) -> Combination:
    """Fitted to the first answers that came with a level, if there are enough."""
    table = snapshot.corpus.table
    labelled = table.scan().filter(IS_CURRENT, pl.col("label") != "")
    spellings = labelled.select(pl.col("label").unique()).collect(engine="streaming")["label"]
    places = {label: place for label in spellings if (place := LEVEL_SCALE.place(label)) is not None}
    if not places:
        return Combination()
    truth = pl.col("label").replace_strict(places, default=None, return_dtype=pl.Int64).alias("truth")
    known = labelled.select("document_id", "arrival", truth).drop_nulls()
    chosen = known.bottom_k(_LABELS_USED[-1], by=["arrival", "document_id"]).collect(engine="streaming")
    rows = graded_sentences(snapshot, IS_CURRENT & table.holding([chosen["document_id"]])).collect()
    rows = rows.filter(pl.col("computed_at").is_not_null().all().over("document_id"), ~pl.col("failed"))
    rows = rows.join(chosen, on="document_id").sort("arrival", "document_id", "input")
    rows = rows.with_columns(answer=pl.col("document_id").rle_id())
    count = max((count for count in _LABELS_USED if count <= rows["answer"].n_unique()), default=0)
    rows = rows.filter(pl.col("answer") < count)
    levels = rows.unique("answer", maintain_order=True)["truth"].to_numpy()
    return Combination.fit(_profiles(rows), levels) if len(set(levels)) > 1 else Combination()


def with_document_levels(sentences: Spool, combination: Combination) -> Spool:
    """They need `expected` and `tokens`, and gain `document_expected` besides the DOCUMENT_COLUMNS."""
    return Spool(_with_levels(rows, combination) for (rows,) in aligned("document_id", sentences))


def _with_levels(rows: pl.DataFrame, combination: Combination) -> pl.DataFrame:
    rows = rows.sort("document_id", "input").with_columns(answer=pl.col("document_id").rle_id())
    grades, own = combination.grades(_profiles(rows)), rows["answer"].to_numpy()
    levels = (pl.Series(LEVELS).gather(places[own]) for places in (grades.top, grades.low, grades.high))
    return rows.drop("answer").with_columns(
        *map(pl.Series.alias, levels, DOCUMENT_COLUMNS),
        document_calibrated=combination.fitted is not None,
        document_expected=pl.Series(expected_place(grades.probabilities)[own]),
    )


def _profiles(rows: pl.DataFrame) -> Profiles:
    return Profiles.of(rows["expected"].to_numpy(), rows["tokens"].to_numpy(), np.asarray(rows["answer"], np.int64))
