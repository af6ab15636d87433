"""The grades that a store's raw outputs stand for."""

import numpy as np
import polars as pl

from cefrflow.annotators.annotator import Raw
from cefrflow.annotators.grader import Grader
from cefrflow.pipeline.languages import WITH_LANGUAGE_FLAG
from cefrflow.pipeline.pin import Pin
from cefrflow.pipeline.summary import Doubted
from cefrflow.store.views import WORDING, Snapshot, latest_results

_ROWS_AT_A_TIME = 20_000
_GRADED = pl.Schema({"grade": pl.String, "span": pl.Int32, "needs_review": pl.Boolean, "doubt": pl.Float64})


def stored_grades(pin: Pin | None, snapshot: Snapshot, is_foreign: pl.Expr) -> pl.DataFrame:
    """For each current text its `day`, `input`, `failed` (null while it is pending) and the columns of _GRADED.

    Where the annotator gives no grades, `grade` is the input's own label.
    """
    if pin and isinstance(pin.annotator, Grader):
        graded = _graded(pin.annotator, _results(snapshot.results))
        texts = snapshot.current.select("day", "input", is_foreign).join(graded.lazy(), on="input", how="left")
        flagged = pl.col("is_foreign") & pl.col("grade").is_not_null()
        return texts.with_columns(pl.col("needs_review") | flagged).collect()
    outcomes = snapshot.outcomes.lazy().select("input", "failed")
    rows = snapshot.current.select("day", "input", "label").join(outcomes, on="input", how="left").collect()
    rows = rows.with_columns(pl.lit(None, kind).alias(name) for name, kind in _GRADED.items())
    if pin is None:
        return rows
    labels = rows["label"].unique().to_list()
    grades = pl.Series(pin.annotator.label_column(labels)[pin.annotator.counted_column])
    return rows.with_columns(grade=pl.col("label").replace_strict(labels, grades, return_dtype=pl.String))


def most_doubted(
    annotator: Grader, snapshot: Snapshot, grades: pl.DataFrame, count: int, is_foreign: pl.Expr
) -> list[Doubted]:
    """Of texts with the same words, only one: nobody wants to grade "I don't know" five hundred times."""
    order = grades.lazy().drop_nulls(["grade", "doubt"]).select("input", "doubt").unique("input")
    inputs = order.top_k(count, by=["doubt", "input"]).collect()
    if inputs.is_empty():
        return []
    chosen = pl.col("input").is_in(inputs["input"].to_list())
    results = _results(snapshot.results.filter(chosen))
    texts = snapshot.current.filter(chosen).select("input", "id", "revision", WORDING, is_foreign).collect()
    chances = pl.Series("chances", annotator.scale.probabilities(_raw(results), annotator.temperature).round(3))
    rows = (
        texts.sort("revision", "id")
        .unique("wording", keep="first")
        .join(_columns(annotator, results).with_columns(results["input"], chances), on="input")
        .join(inputs, on="input")
        .with_columns(WITH_LANGUAGE_FLAG)
        .sort("doubt", "id", descending=[True, False])
    )
    return [Doubted(**row) for row in rows.head(count).to_dicts()]


def _results(results: pl.LazyFrame) -> pl.DataFrame:
    return latest_results(results.select("input", "computed_at", "failed", "tokens", "flags", "raw").collect())


def _graded(annotator: Grader, results: pl.DataFrame) -> pl.DataFrame:
    low, high = (
        pl.col(end).cast(pl.Enum(annotator.scale.names)).to_physical().cast(pl.Int32) for end in ("low", "high")
    )
    parts = [pl.DataFrame(schema={"input": pl.String, "failed": pl.Boolean, **_GRADED})]
    for rows in results.filter(~pl.col("failed")).iter_slices(_ROWS_AT_A_TIME):
        doubt = pl.Series(annotator.doubt(_raw(rows)), dtype=pl.Float64)
        columns = _columns(annotator, rows).with_columns(
            rows["input"], rows["failed"], span=high - low + 1, doubt=doubt
        )
        parts.append(columns.select(parts[0].columns))
    return pl.concat([*parts, results.filter("failed").select("input", "failed")], how="diagonal")


def _columns(annotator: Grader, results: pl.DataFrame) -> pl.DataFrame:
    """As they would be published, with the grade and the ends of its range as text."""
    columns = annotator.results(_raw(results), results["tokens"].to_arrow(), results["flags"].to_arrow())
    name = annotator.counted_column
    spelled = {"grade": name, "low": f"{name}_low", "high": f"{name}_high"}
    return pl.DataFrame(columns).with_columns(pl.col(old).cast(pl.String).alias(new) for new, old in spelled.items())


def _raw(results: pl.DataFrame) -> Raw:
    return np.asarray(results["raw"].explode().to_numpy().reshape(results.height, -1))
