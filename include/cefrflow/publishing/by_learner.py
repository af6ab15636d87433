"""Each learner's grade by month. It names the learners, so it is never published."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.learner_names import learner_names
from cefrflow.corpus.texts import WORDING
from cefrflow.errors import ConfigError, InputError
from cefrflow.grading.progress import Estimate
from cefrflow.grading.scales import Scale, Z, expected_place
from cefrflow.models.grader import Grader
from cefrflow.publishing.by_answer import combined_answers
from cefrflow.results.lots import grades_of
from cefrflow.results.pin import pin_model
from cefrflow.results.snapshot import Snapshot, raw_of, settled
from cefrflow.review.reviews import standing_reviews
from cefrflow.store.spool import Spool
from cefrflow.store.store import Store, viewable


def learner_tables(pipeline: Pipeline, annotator: str | None = None) -> Iterator[pa.Table]:
    branch = pipeline.branch(annotator)
    if not isinstance(branch.annotator, Grader):
        raise ConfigError(f"{branch.annotator.kind} gives no grades.")
    scale = branch.annotator.scale
    with viewable(pipeline) as pipeline:
        corpus = Corpus(Store(pipeline, read_only=True))
        answers = _combined(corpus, branch) if branch.split_as else _whole(corpus, branch)
        scored = pl.concat(_scored(some.drop_nulls("learner"), scale) for some in answers)
        names = learner_names(corpus.store)
    if answers.height and not scored.height:
        raise InputError(f"No text of {pipeline.name} has a learner. Name their column in columns.learner.")
    # A learner whose files had all left before names were kept is known by a code alone.
    named = sorted(
        ((names.get(learner, learner[:12]), own) for (learner,), own in scored.group_by("learner")),
        key=lambda pair: pair[0].casefold(),
    )
    if rows := [{"learner": name} | month for name, own in named for month in _months(own, scale)]:
        yield pl.DataFrame(rows, infer_schema_length=None).with_columns(pl.col(pl.Null).cast(pl.String)).to_arrow()


def _combined(corpus: Corpus, branch: Branch) -> Spool:
    return combined_answers(corpus, branch).map(lambda some: some.rename({"level_low": "low", "level_high": "high"}))


def _whole(corpus: Corpus, branch: Branch) -> Spool:
    """A teacher's review takes the place of the model's grade."""
    pin = pin_model(branch, corpus.store)
    grader, snapshot = pin.annotator, Snapshot.of(corpus, branch, pin.fingerprint)
    assert isinstance(grader, Grader)

    def graded(results: pl.DataFrame) -> pl.DataFrame:
        if not results.height:
            return results.drop("raw").with_columns(low=pl.lit(""), high=pl.lit(""), calibrated=False, expected=0.0)
        chances = grader.scale.probabilities(np.nan_to_num(raw_of(results), nan=1), grader.temperature)
        own = grades_of(grader, results)["low", "high", "calibrated"]
        return results.drop("raw").with_columns(*own, expected=pl.Series(expected_place(chances)))

    texts = snapshot.texts(pl.lit(True), "id", WORDING, "learner", "day", "text_flags")
    rows = settled(snapshot.with_results(texts, ["tokens", "flags", "raw"], graded)).filter(~pl.col("failed"))
    reviews = standing_reviews(corpus.store, grader.scale).select(
        "id", "wording", reviewed=_place("reviewed_label", grader.scale)
    )
    expected = pl.coalesce("reviewed", "expected").alias("expected")
    return rows.map(lambda some: some.join(reviews, on=["id", "wording"], how="left").with_columns(expected))


def _place(column: str, scale: Scale) -> pl.Expr:
    return pl.col(column).cast(pl.Enum(scale.names)).to_physical().cast(pl.Float64)


def _scored(answers: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """A text's variance is read from its range, which is what calibration vouches for."""
    width = _place("high", scale) - _place("low", scale) + 1
    month = pl.col("day").dt.strftime("%Y-%m")
    counts = pl.col("text_flags") == ""
    return answers.select(
        "learner", "expected", "calibrated", month=month, variance=(width / (2 * Z)) ** 2, counts=counts
    )


def _months(texts: pl.DataFrame, scale: Scale) -> Iterator[dict[str, Any]]:
    earlier = None
    for (month,), own in texts.sort("month", "expected").group_by("month", maintain_order=True):
        counted = own.filter("counts")
        row = {"month": month, "texts": counted.height, "left_out": own.height - counted.height}
        if not counted.height:
            yield row | dict.fromkeys(_columns(scale))
            continue
        now = Estimate.of(counted["expected"].to_numpy(), counted["variance"].to_numpy())
        ends = np.clip(np.floor(now.mean + now.margin * np.array([0, -1, 1]) + 0.5), 0, len(scale.names) - 1)
        change = [scale.step * (now.mean - earlier.mean), now.trend_since(earlier)] if earlier else [None, None]
        numbers = [scale.first + scale.step * now.mean, scale.step * now.margin, *change]
        cells = [*(scale.value(int(end)) for end in ends), *numbers, counted["calibrated"].all()]
        yield row | {
            name: round(cell, 2) if isinstance(cell, float) else cell
            for name, cell in zip(_columns(scale), cells, strict=True)
        }
        earlier = now


def _columns(scale: Scale) -> list[str]:
    grade = scale.noun
    return [grade, f"{grade}_low", f"{grade}_high", "estimate", "margin", "change", "trend", "calibrated"]
