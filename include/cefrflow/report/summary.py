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
from cefrflow.corpus.rejects import Reject, rejects
from cefrflow.hashing import hash_settings
from cefrflow.publishing.memory import Built, last_built, publishing_settings
from cefrflow.report.inbox import Inbox, look_at_inbox
from cefrflow.results.lots import Lot
from cefrflow.results.pinning import Pinning
from cefrflow.results.tally import Tally
from cefrflow.review.audit import Audit, audit_of
from cefrflow.review.reviews import changed_since, every_review
from cefrflow.store.counts import Counts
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
    problem: str | None  # with the model's calibration
    is_outdated: bool  # the config has changed since
    is_unpublished: bool
    new_reviews: int = 0  # since the last publish
    audit: Audit = Audit()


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
    inbox: Inbox


def saved_summary(pipeline: Pipeline) -> Summary | None:
    """As last counted, which may be out of date."""
    saved = Counts(Store(pipeline, read_only=True), "summary", Summary).read()
    return saved if saved and list(saved.branches) == list(pipeline.branches) else None


def current_summary(pipeline: Pipeline, *, save: bool = True) -> Summary:
    corpus, counted_at = Corpus(Store(pipeline, read_only=True)), datetime.now(UTC)
    built, ledger = last_built(corpus.store).configs, corpus.store.ledger()
    branches = {
        name: _of_branch(pipeline, branch, corpus, built.get(name), save=save)
        for name, branch in pipeline.branches.items()
    }
    rejected = rejects(ledger)
    unread = ((day, Day(rejected=count)) for day, count in rejected.drop_nulls("day").group_by("day").len().rows())
    failed = sum(each.total("rejected") for each in branches.values())
    summary = Summary(
        days=_by_day(chain(unread, *(each.days.items() for each in branches.values()))),
        counted_at=counted_at,
        branches=branches,
        rejected=rejected.height + failed,
        reasons=_reasons(rejected) + [Reason(finding=_FAILED, count=failed, places=[])] * bool(failed),
        inbox=look_at_inbox(pipeline, corpus.store, ledger, rejected, save=save),
    )
    if save:
        corpus.keep(Counts(corpus.store, "summary", Summary), summary)
    return summary


def all_rejects(store: Store, failed: Iterable[pl.Series]) -> pl.DataFrame:
    """With the rows of the answers that a model has `failed` on."""
    ledger, ids = store.ledger(), pl.concat([pl.Series(dtype=pl.String), *failed])
    rows = recorded_rows(ledger, pl.col("present") & pl.col("problem").is_null(), None if len(ids) else [])
    unscored = (some.filter(pl.col("document_id").is_in(ids.implode())) for some in rows)
    found = (some.select(file="name", part="part", row="row", reason=pl.lit(_FAILED)) for some in unscored)
    return pl.concat([rejects(ledger).drop("day"), *found]).sort("file", "part", "row")


def _of_branch(pipeline: Pipeline, branch: Branch, corpus: Corpus, built: Built | None, *, save: bool) -> BranchSummary:
    pinning = Pinning.of(branch, corpus)
    pin, tally = pinning.pin, pinning.tally(save=save)
    summary = BranchSummary(
        days=_by_day((lot.day, lot) for lot in tally.lots.values()),
        model=pin.label if pin else None,
        calibrated=bool(pin and pin.grading),
        problem=pinning.problem,
        is_outdated=pinning.is_outdated or bool(built and built.settings not in (None, publishing_settings(pipeline))),
        is_unpublished=_is_unpublished(tally, built) and not pinning.problem,
    )
    if branch.annotator.is_grader:
        reviews = every_review(corpus.store, pinning.grader.scale)
        summary.audit = audit_of(pinning, reviews, hash_settings([tally.basis, tally.digest]), save=save)
        summary.new_reviews = changed_since(reviews, built.reviewed_until) if built and built.rows else 0
    return summary


def _is_unpublished(tally: Tally, built: Built | None) -> bool:
    return built.rows not in (None, tally.digest) if built and built.model else bool(tally.total("rows"))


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
