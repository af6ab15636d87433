"""A store in a few numbers for each day. It holds no learner text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime
from itertools import chain

import polars as pl
from pydantic import BaseModel, Field

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.ledger import recorded_rows
from cefrflow.corpus.redaction import erasures_of
from cefrflow.corpus.rejects import Reject, rejects
from cefrflow.errors import CefrflowError
from cefrflow.results.lots import Doubted, Lot
from cefrflow.results.pin import UNPINNED, Pin, pin_records
from cefrflow.results.snapshot import Snapshot
from cefrflow.results.tally import tally_of
from cefrflow.store.counts import Counts, delete_counts
from cefrflow.store.store import Store

_REASONS, _PLACES = 20, 5
_FAILED = "the model gave no usable output for it"


class Day(BaseModel):
    done: int = 0
    pending: int = 0
    rejected: int = 0
    needs_review: int = 0
    grades: Counter[str] = Field(default_factory=Counter)
    spans: Counter[str] = Field(default_factory=Counter)  # by how many grades the 90% range holds

    @property
    def received(self) -> int:
        return self.done + self.pending + self.rejected


class Days(BaseModel):
    days: dict[date, Day]

    def total(self, counted: str) -> int:
        return sum(getattr(day, counted) for day in self.days.values())


class BranchSummary(Days):
    model: str | None
    calibrated: bool
    doubted: list[Doubted]  # the least certain first
    problem: str | None = None  # with the model's calibration


class Reason(BaseModel):
    finding: str
    count: int
    places: list[str]  # the first few


class Summary(Days):
    """Its days sum every annotator's texts, and the rows that were rejected."""

    counted_at: datetime
    branches: dict[str, BranchSummary]
    rejected: int
    reasons: list[Reason]  # the commonest


def saved_summary(pipeline: Pipeline) -> Summary | None:
    """As last counted, which may be out of date."""
    saved = Counts(Store(pipeline, read_only=True), "summary", Summary).read()
    return saved if saved and list(saved.branches) == list(pipeline.branches) else None


def current_summary(pipeline: Pipeline, *, save: bool = True) -> Summary:
    corpus, counted_at = Corpus(Store(pipeline, read_only=True)), datetime.now(UTC)
    branches = {name: _of_branch(branch, corpus, save=save) for name, branch in pipeline.branches.items()}
    rejected = rejects(corpus.store.ledger())
    unread = ((day, Day(rejected=count)) for day, count in rejected.drop_nulls("day").group_by("day").len().rows())
    failed = sum(each.total("rejected") for each in branches.values())
    summary = Summary(
        days=_by_day(chain(unread, *(each.days.items() for each in branches.values()))),
        counted_at=counted_at,
        branches=branches,
        rejected=rejected.height + failed,
        reasons=_reasons(rejected) + [Reason(finding=_FAILED, count=failed, places=[])] * bool(failed),
    )
    if save and corpus.store.exists:
        Counts(corpus.store, "summary", Summary).write(summary)
        if erasures_of(corpus.store) != corpus.erasures:  # that erasure could not see this file
            delete_counts(corpus.store)
    return summary


def all_rejects(store: Store, failed: Iterable[pl.Series]) -> pl.DataFrame:
    """With the rows of the answers that a model has `failed` on."""
    ledger, ids = store.ledger(), pl.concat([pl.Series(dtype=pl.String), *failed])
    rows = recorded_rows(ledger, pl.col("present") & pl.col("problem").is_null(), None if len(ids) else [])
    unscored = (some.filter(pl.col("document_id").is_in(ids.implode())) for some in rows)
    found = (some.select(file="name", part="part", row="row", reason=pl.lit(_FAILED)) for some in unscored)
    return pl.concat([rejects(ledger).drop("day"), *found]).sort("file", "part", "row")


def _of_branch(branch: Branch, corpus: Corpus, *, save: bool) -> BranchSummary:
    """Under the model that a run last pinned. Looking at a page must not pin another, or need the model's files."""
    record, pin, problem = pin_records(corpus.store).get(branch.name), None, None
    if record:
        try:
            pin = Pin.of(branch.annotator, record)
        except CefrflowError as error:
            pin, problem = Pin(branch.annotator, record.checkpoints), str(error)
    tally = tally_of(branch, pin, Snapshot.of(corpus, branch, pin.fingerprint if pin else UNPINNED), save=save)
    return BranchSummary(
        days=_by_day((lot.day, lot) for lot in tally.lots.values()),
        model=pin.label if pin else None,
        calibrated=bool(pin and pin.grading),
        doubted=tally.doubted,
        problem=problem,
    )


def _by_day(counts: Iterable[tuple[date, Day | Lot]]) -> dict[date, Day]:
    days = defaultdict[date, Day](Day)
    for on, some in counts:
        for name in ("done", "pending", "rejected", "needs_review"):
            setattr(days[on], name, getattr(days[on], name) + getattr(some, name))
        days[on].grades.update(some.grades)
        days[on].spans.update(some.spans)
    return dict(sorted(days.items()))


def _reasons(rejected: pl.DataFrame) -> list[Reason]:
    """By a reason's first sentence. The rest is advice."""
    groups = (
        rejected.group_by(pl.col("reason").str.split_exact(". ", 1).struct[0].alias("reason"))
        .agg(pl.len(), places=pl.struct("file", "part", "row").head(_PLACES))
        .sort("len", "reason", descending=[True, False])
    )
    return [
        Reason(finding=reason, count=count, places=[Reject(**place, reason=reason).place for place in places])
        for reason, count, places in groups.head(_REASONS).rows()
    ]
