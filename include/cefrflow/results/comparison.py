"""Two graders on the same texts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cefrflow.corpus.corpus import IS_CURRENT
from cefrflow.corpus.texts import WORDING
from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Scale
from cefrflow.results.snapshot import Snapshot, raw_of, settled
from cefrflow.store.spool import Spool, aligned
from cefrflow.wording import plural

_MOST_SHOWN = 10
_SCORES = ("accuracy", "adjacent_accuracy", "qwk", "mae")


@dataclass(frozen=True)
class Side:
    name: str
    snapshot: Snapshot
    scale: Scale


@dataclass(frozen=True)
class Difference:
    id: str
    first: str
    second: str
    text: str


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    scale: str
    averages_sentences: bool  # one grades sentences and the other whole answers
    texts: int
    higher: int  # in the second's grade
    lower: int
    mean_shift: float  # from the first's grade to the second's
    agreement: dict[str, float | None]
    grades: list[str]  # those that either gave
    table: list[list[int]]  # the first's grade down, and the second's across
    labelled: int
    against_labels: dict[str, dict[str, float | None]]  # of "first" and "second"
    most_different: list[Difference]

    @property
    def changes(self) -> str:
        changed = f"{self.higher + self.lower:,} of {plural(self.texts, 'grade')} changed"
        return f"{changed}: {self.higher:,} up and {self.lower:,} down" if self.higher + self.lower else changed


def compare(first: Side, second: Side, reviews: Callable[[Scale], pl.DataFrame] | None = None) -> Comparison:
    """On two scales, grades are compared as CEFR levels. A text's label is its latest review, else the input's."""
    scale = first.scale if first.scale is second.scale else LEVEL_SCALE
    by_answer, size = bool(first.snapshot.split_as) != bool(second.snapshot.split_as), len(scale.names)
    one, other = (_graded(side, scale, reviews, by_answer=by_answer) for side in (first, second))
    pairs = one.join(other, ["id"]).map(lambda rows: rows.with_columns(truth=pl.coalesce("truth", "truth_right")))
    between, against = np.zeros((size, size), int), np.zeros((2, size, size), int)
    furthest = pairs.no_rows
    gaps = [(pl.col(name) - pl.col(f"{name}_right")).abs() for name in ("place", "expected")]
    for rows in pairs:
        between += confusion(rows["place"].to_numpy(), rows["place_right"].to_numpy(), size)
        known = rows.drop_nulls("truth")
        against += [
            confusion(known["truth"].to_numpy(), known[name].to_numpy(), size) for name in ("place", "place_right")
        ]
        furthest = pl.concat([furthest, rows.filter(gaps[0] > 0)]).sort(*gaps, "id", descending=True).head(_MOST_SHOWN)
    texts = dict(first.snapshot.corpus.with_ids(furthest["id"]).select("id", "text").rows())
    given, steps = np.flatnonzero(between.sum(0) + between.sum(1)), np.arange(size) - np.arange(size)[:, None]
    return Comparison(
        first=first.name,
        second=second.name,
        scale=scale.noun,
        averages_sentences=by_answer,
        texts=pairs.height,
        higher=int(between[steps > 0].sum()),
        lower=int(between[steps < 0].sum()),
        mean_shift=round(scale.step * float((between * steps).sum()) / max(1, pairs.height), 4),
        agreement=_scores(between, scale),
        grades=[scale.names[place] for place in given],
        table=between[np.ix_(given, given)].tolist(),
        labelled=int(against[0].sum()),
        against_labels={
            name: _scores(counts, scale)
            for name, counts in zip(("first", "second"), against, strict=True)
            if counts.any()
        },
        most_different=[
            Difference(name, scale.names[place], scale.names[other_place], texts.get(name, ""))
            for name, place, other_place in furthest.select("id", "place", "place_right").rows()
        ],
    )


def _graded(side: Side, scale: Scale, reviews: Callable[[Scale], pl.DataFrame] | None, *, by_answer: bool) -> Spool:
    """For each `id`: its grade's `place` on `scale`, the `expected` place, and its label's place as `truth`."""

    def placed(label: str | None) -> int | None:
        own = side.scale.place(label)
        return scale.place(label if own is None or scale is side.scale else side.scale.level(own))

    places = [placed(name) for name in side.scale.names]

    def read(results: pl.DataFrame) -> pl.DataFrame:
        results = results.filter(~pl.col("failed"))
        raw = raw_of(results) if results.height else None
        top: Any = [] if raw is None else side.scale.top(raw)
        expected = [] if raw is None else side.scale.probabilities(raw) @ [place or 0 for place in places]
        place = pl.Series(places, dtype=pl.Int64).gather(pl.Series(top, dtype=pl.Int64))
        return results.select("input", "computed_at", place=place, expected=pl.Series(expected, dtype=pl.Float64))

    def labelled(rows: pl.DataFrame) -> pl.DataFrame:
        if reviews:
            rows = rows.join(made, on=["id", "wording"], how="left").with_columns(
                label=pl.coalesce("reviewed_label", "label")
            )
        labels = rows["label"].drop_nulls().unique()
        truths = pl.DataFrame([labels, pl.Series("truth", list(map(placed, labels)), pl.Int64)])
        rows = rows.join(truths, on="label", how="left")
        return rows.drop_nulls("place").select("document_id", "id", "place", "expected", "truth")

    made = reviews(side.scale).select("id", "wording", "reviewed_label") if reviews else pl.DataFrame()
    rows = settled(side.snapshot.with_results(side.snapshot.texts(IS_CURRENT, "id", "label", WORDING), ["raw"], read))
    graded = rows.map(labelled)
    if not (by_answer and side.snapshot.split_as):
        return graded
    means = [
        (pl.mean("place") + 0.5).floor().cast(pl.Int64),
        pl.mean("expected"),
        pl.lit(None, pl.Int64).alias("truth"),
    ]
    return Spool(some.group_by(id="document_id").agg(means) for (some,) in aligned("document_id", graded))


def _scores(counts: Numbers, scale: Scale) -> dict[str, float | None]:
    scores = agreement(counts, scale.step) if counts.any() else dict.fromkeys(_SCORES, np.nan)
    return {name: round(float(scores[name]), 4) if np.isfinite(scores[name]) else None for name in _SCORES}
