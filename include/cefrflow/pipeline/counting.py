"""Counts a store into a Summary, and saves it. A million texts take seconds, which a page does not have."""

from collections import defaultdict
from datetime import UTC, date, datetime

import polars as pl
from pydantic import ValidationError

from cefrflow.annotators.grader import Grader
from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError
from cefrflow.hashing import hash_settings
from cefrflow.pipeline.grades import most_doubted, stored_grades
from cefrflow.pipeline.languages import in_another_language
from cefrflow.pipeline.pin import Pin, saved_pin
from cefrflow.pipeline.reject_days import rejects_by_day
from cefrflow.pipeline.summary import Day, Reason, Summary
from cefrflow.store.store import Store
from cefrflow.store.summary_file import SummaryFile
from cefrflow.store.views import Reject, Snapshot, finding, rejects, standing_reviews

_QUEUE_STEP = 1000
_REASONS, _PLACES = 20, 5


def saved_summary(store: Store) -> Summary | None:
    """As last counted, which may be out of date."""
    try:
        return Summary.model_validate_json(SummaryFile(store).read() or b"")
    except ValidationError:
        return None


def current_summary(pipeline: Pipeline, *, save: bool = True) -> Summary:
    """Counts again only if something has changed. A calibration that cannot be used is part of the answer."""
    store, language = Store(pipeline, read_only=True), pipeline.expected_language
    saved = saved_summary(store)
    try:
        # The model that a run last pinned. Looking at a page must not pin another, or need the model's files.
        pin = saved_pin(pipeline.annotator, store) if store.read_state("model") else None
    except CefrflowError as error:
        known = saved or _count(store, None, Snapshot.without_model(store), "any", "", 0)
        return known.model_copy(update={"model_problem": str(error)})
    snapshot = pin.snapshot(store) if pin else Snapshot.without_model(store)
    # Reviewed texts stay among the doubted, so a review needs no new count until a thousand have been made.
    queued = _QUEUE_STEP * (2 + standing_reviews(snapshot.review_table).height // _QUEUE_STEP)
    tables = (snapshot.text_table, snapshot.result_table, store.files())
    model = pin and [pin.fingerprint, pin.label, pin.grading]
    made_from = hash_settings([[table.contents for table in tables], snapshot.erasures.digest, model, language, queued])
    if saved and saved.made_from == made_from:
        return saved
    summary = _count(store, pin, snapshot, language, made_from, queued)
    if save and store.exists:
        SummaryFile(store).write(summary.model_dump_json().encode())
        if store.erasures() != snapshot.erasures:  # that erasure could not see this file
            SummaryFile(store).delete()
    return summary


def _count(store: Store, pin: Pin | None, snapshot: Snapshot, language: str, made_from: str, queued: int) -> Summary:
    counted_at = datetime.now(UTC)
    is_foreign = pl.col("text_hash").is_in(in_another_language(snapshot, language).implode()).alias("is_foreign")
    rows = stored_grades(pin, snapshot, is_foreign)
    failed = rows.filter("failed")["input"].to_list()
    unscored = (
        snapshot.current.filter(pl.col("input").is_in(failed)).select("document_id").collect() if failed else None
    )
    rejected = rejects(store, unscored)
    days = _days(rows)
    for day, count in rejects_by_day(store, set(rejected["file"].unique())).items():
        days[day].rejected += count
    return Summary(
        made_from=made_from,
        counted_at=counted_at,
        model=pin.label if pin else None,
        calibrated=bool(pin and pin.grading),
        days=dict(sorted(days.items())),
        rejected=rejected.height,
        reasons=_reasons(rejected),
        doubted=most_doubted(pin.annotator, snapshot, rows, queued, is_foreign)
        if pin and isinstance(pin.annotator, Grader)
        else [],
    )


def _days(rows: pl.DataFrame) -> defaultdict[date, Day]:
    days: defaultdict[date, Day] = defaultdict(Day)
    failed = pl.col("failed")
    totals = rows.group_by("day").agg(
        pl.col("needs_review").sum(), done=(~failed).sum(), pending=failed.null_count(), rejected=failed.sum()
    )
    for counts in totals.to_dicts():
        days[counts["day"]] = Day(**counts)
    for column, field in (("grade", "grades"), ("span", "spans")):
        for day, value, count in rows.group_by("day", column).len().drop_nulls(column).rows():
            getattr(days[day], field)[str(value)] = count
    return days


def _reasons(rejected: pl.DataFrame) -> list[Reason]:
    findings = {reason: finding(reason) for reason in rejected["reason"].unique()}
    groups = (
        rejected.group_by(pl.col("reason").replace(findings))
        .agg(pl.len(), places=pl.struct("file", "part", "row").head(_PLACES))
        .sort("len", "reason", descending=[True, False])
    )
    return [
        Reason(finding=reason, count=count, places=[Reject(**place, reason=reason).place for place in places])
        for reason, count, places in groups.head(_REASONS).rows()
    ]
