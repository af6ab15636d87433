"""Counts some lots of answers for one annotator."""

from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from cefrflow.config.branches import Branch
from cefrflow.corpus.corpus import IS_CURRENT
from cefrflow.corpus.texts import WORDING
from cefrflow.grading import flags
from cefrflow.models.annotator import Annotator
from cefrflow.models.grader import Grader
from cefrflow.results.pin import Pin
from cefrflow.results.shortlists import RANKS, Order, Ranked, highest
from cefrflow.results.snapshot import LOT, Snapshot, in_lots, raw_of, settled
from cefrflow.store.table import Table

_GRADED = pl.Schema({"grade": pl.String, "span": pl.Int32, "needs_review": pl.Boolean, "doubt": pl.Float64})
_OTHER_BYTES = 250  # of a published row's ids, names and grades


class Lot(BaseModel):
    day: date
    # Of its current texts.
    done: int = 0
    pending: int = 0
    rejected: int = 0
    needs_review: int = 0
    grades: dict[str, int] = {}  # where the annotator gives none, the input's own labels
    spans: dict[str, int] = {}  # by how many grades the 90% range holds
    # Of its settled texts, which are published unless they failed.
    rows: int = 0
    bytes: int = 0
    digest: int = 0
    failed: int = 0
    broke: int = 0  # failed, and not for want of a token
    sanitized: int = 0


class CountedLots(NamedTuple):
    lots: dict[int, Lot]
    ranked: dict[Order, list[Ranked]]


def signature(*columns: str) -> pl.Expr:
    """Short enough to be summed over millions of rows."""
    return (pl.struct(columns).hash() // 2**28 + 1).cast(pl.Int64).alias("signature")


def row_size(branch: Branch, results: Table) -> pl.Expr:
    """About how many bytes a text's published row has."""
    width = results.scan().head(1).select(pl.col("raw").list.len()).collect().item() if results.files else 0
    strings = pl.col("kept", *["text", "question"] * branch.publishes_text).str.len_bytes()
    return (pl.sum_horizontal(strings).cast(pl.Int64) + 4 * width + _OTHER_BYTES).alias("bytes")


def count_lots(
    branch: Branch, pin: Pin | None, snapshot: Snapshot, keys: set[int], size: int, floors: dict[Order, float]
) -> CountedLots:
    """For each order, it finds the `size` highest texts that reach its floor."""
    grader = pin.annotator if pin and isinstance(pin.annotator, Grader) else None
    shown = signature("id", "start", "end", "text_hash", "question_hash", "label", "kept", "source")
    columns: list[str | pl.Expr] = [LOT, shown, row_size(branch, snapshot.results), "day", "text_flags"]
    texts = snapshot.texts(in_lots(keys), *columns, *(["id", WORDING] if grader else ["label"]))
    rows = snapshot.with_results(texts, ["flags", *["tokens", "raw"] * bool(grader)], partial(_outcomes, grader))
    lots: dict[int, Lot] = {}
    best = {order: _ranked(rows.no_rows, order) for order in floors} if grader else {}
    for some in rows:
        _count_current(lots, some if grader else _with_labels(branch.annotator, some))
        for order, so_far in best.items():
            best[order] = highest(
                pl.concat([so_far, _ranked(some, order).filter(pl.col("rank") >= floors[order])]), size
            )
    for some in settled(rows):
        _count_settled(lots, some)
    return CountedLots(lots, {order: [Ranked(**row) for row in found.to_dicts()] for order, found in best.items()})


def _ranked(rows: pl.DataFrame, order: Order) -> pl.DataFrame:
    return rows.filter(IS_CURRENT).select("id", "wording", "lot", rank=RANKS[order], is_in_other_lots=False)


def _outcomes(grader: Grader | None, results: pl.DataFrame) -> pl.DataFrame:
    said = pl.col("flags").list
    broke = pl.col("failed") & ~said.contains(flags.EMPTY)
    outcomes = results.select("input", "computed_at", "failed", sanitized=said.contains(flags.SANITIZED), broke=broke)
    if not (grader and results.height):
        return outcomes.with_columns(pl.lit(None, kind).alias(name) for name, kind in _GRADED.items())
    low, high = (pl.col(end).cast(pl.Enum(grader.scale.names)).to_physical().cast(pl.Int32) for end in ("low", "high"))
    doubt = pl.Series(grader.doubt(np.nan_to_num(raw_of(results), nan=1, posinf=1, neginf=1)), dtype=pl.Float64)
    graded = grades_of(grader, results).with_columns(
        span=high - low + 1, doubt=pl.when(pl.col("grade").is_not_null()).then(doubt)
    )
    return outcomes.hstack(graded.select(_GRADED.names()))


def grades_of(grader: Grader, results: pl.DataFrame) -> pl.DataFrame:
    """As they would be published, with the grade and the ends of its range as text."""
    columns = grader.results(raw_of(results), results["tokens"].to_arrow(), results["flags"].to_arrow())
    name = grader.counted_column
    spelled = {"grade": name, "low": f"{name}_low", "high": f"{name}_high"}
    return pl.DataFrame(columns).with_columns(pl.col(old).cast(pl.String).alias(new) for new, old in spelled.items())


def _with_labels(annotator: Annotator, rows: pl.DataFrame) -> pl.DataFrame:
    labels = rows["label"].drop_nulls().unique()
    (grades,) = annotator.label_column(labels.to_list()).values()
    return rows.drop("grade").join(pl.DataFrame([labels, pl.Series("grade", grades)]), on="label", how="left")


def _count_current(lots: dict[int, Lot], rows: pl.DataFrame) -> None:
    for key, day in rows.select("lot", "day").unique().rows():
        lots.setdefault(key, Lot(day=day))
    current, failed = rows.filter(IS_CURRENT), pl.col("failed")
    needs_review = pl.col("needs_review") | ((pl.col("text_flags") != "") & pl.col("doubt").is_not_null())
    _add(lots, current, done=~failed, pending=failed.is_null(), rejected=failed, needs_review=needs_review)
    for column, name in (("grade", "grades"), ("span", "spans")):
        for key, value, count in current.group_by("lot", column).len().drop_nulls(column).rows():
            counts = getattr(lots[key], name)
            counts[str(value)] = counts.get(str(value), 0) + count


def _count_settled(lots: dict[int, Lot], rows: pl.DataFrame) -> None:
    _add(lots, rows, failed=pl.col("failed"), broke=pl.col("broke"), sanitized=pl.col("sanitized"))
    published = rows.filter(~pl.col("failed"))
    _add(lots, published, rows=~pl.col("failed"), bytes=pl.col("bytes"), digest=signature("signature", "computed_at"))


def _add(lots: dict[int, Lot], texts: pl.DataFrame, **sums: pl.Expr) -> None:
    for key, *totals in texts.group_by("lot").agg(each.sum().alias(name) for name, each in sums.items()).rows():
        for name, total in zip(sums, totals, strict=True):
            setattr(lots[key], name, getattr(lots[key], name) + total)
