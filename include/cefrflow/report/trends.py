"""The charts of a pipeline's report."""

from collections.abc import Sequence
from typing import Any

from cefrflow import wording
from cefrflow.config.branches import Branch
from cefrflow.grading.levels import LEVELS
from cefrflow.publishing.charts import DOUBT, GRADES, Chart, Ramp, by_period, colours_of
from cefrflow.report.standing import Standing
from cefrflow.report.summary import Days
from cefrflow.review.audit import MISSED, NEAR, RIGHT, Audit
from cefrflow.review.reviews import scale_of

_OUTCOMES = {RIGHT: "#2fac96", NEAR: "#a8c4d6", MISSED: "#d0424c"}
_RATE, _RATE_COLOUR = "texts a minute", "#3489d1"


def grade_chart(branch: Branch, summary: Days) -> Chart:
    annotator = branch.annotator
    period, bars = by_period([(on, day.grades) for on, day in summary.days.items()])
    given = sorted({grade for _, counts in bars for grade in counts})
    what = f"{annotator.counted_column.capitalize()}s" if annotator.is_grader else "Input labels"
    return Chart(branch.named(f"{what} by {period}"), bars, _colours(scale_of(annotator), given, GRADES), shares=True)


def span_chart(branch: Branch, summary: Days) -> Chart:
    scale = scale_of(branch.annotator)
    period, bars = by_period([(on, day.spans) for on, day in summary.days.items()])
    given = sorted({width for _, counts in bars for width in counts}, key=int)
    every_width = [str(width + 1) for width in range(len(scale))]
    return Chart(branch.named(f"Uncertainty by {period}"), bars, _colours(every_width, given, DOUBT), shares=True)


def draws_chart(branch: Branch, audit: Audit) -> Chart:
    bars = [(f"{month:%b %Y}", checked.outcomes) for month, checked in sorted(audit.months.items())]
    return Chart(branch.named("Random draws by month"), bars, _OUTCOMES, shares=True)


def coverage_chart(evaluation: dict[str, Any]) -> Chart:
    held = {
        grade: (scores["coverage"]["value"] or 0, scores["texts"]) for grade, scores in evaluation["per_level"].items()
    }
    bars = [
        (grade, {NEAR: share * texts, MISSED: (1 - share) * texts}) for grade, (share, texts) in held.items() if texts
    ]
    return Chart("Coverage by label", bars, _OUTCOMES, shares=True, most_labels=10)


def throughput_chart(standing: Standing, branch: Branch) -> Chart:
    own = None if standing.pipeline.annotator else branch.name
    rates = [(run.started, rate) for run in reversed(standing.runs) if (rate := run.of(own).texts_per_minute)]
    bars = [(wording.moment(started, standing.now), {_RATE: rate}) for started, rate in rates]
    return Chart(branch.named("Throughput"), bars, {_RATE: _RATE_COLOUR}, most_labels=4)


def _colours(possible: Sequence[str], given: Sequence[str], ramp: Ramp) -> dict[str, str]:
    """Six levels keep their colours from day to day. Nineteen bands would be too alike, so only those given get one."""
    return colours_of(possible if len(possible) == len(LEVELS) else given, ramp)
