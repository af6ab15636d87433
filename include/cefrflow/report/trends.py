"""The charts of a pipeline's report."""

from collections.abc import Sequence

from cefrflow import wording
from cefrflow.levels import LEVELS
from cefrflow.pipeline.reviews import scale_of
from cefrflow.pipeline.summary import Summary
from cefrflow.publishing.charts import DOUBT, GRADES, Chart, Ramp, by_period, colours_of
from cefrflow.report.standing import Standing

_RATE, _RATE_COLOUR = "texts a minute", "#3489d1"


def grade_chart(standing: Standing, summary: Summary) -> Chart:
    annotator = standing.pipeline.annotator
    period, bars = by_period([(on, day.grades) for on, day in summary.days.items()])
    given = sorted({grade for _, counts in bars for grade in counts})
    what = f"{annotator.counted_column.capitalize()}s" if annotator.is_grader else "Input labels"
    return Chart(f"{what} by {period}", bars, _colours(scale_of(annotator), given, GRADES), shares=True)


def span_chart(standing: Standing, summary: Summary) -> Chart:
    scale = scale_of(standing.pipeline.annotator)
    period, bars = by_period([(on, day.spans) for on, day in summary.days.items()])
    given = sorted({width for _, counts in bars for width in counts}, key=int)
    every_width = [str(width + 1) for width in range(len(scale))]
    return Chart(f"Uncertainty by {period}", bars, _colours(every_width, given, DOUBT), shares=True)


def throughput_chart(standing: Standing) -> Chart:
    rates = [(run.started, rate) for run in reversed(standing.runs) if (rate := run.texts_per_minute)]
    bars = [(wording.moment(started, standing.now), {_RATE: rate}) for started, rate in rates]
    return Chart("Throughput", bars, {_RATE: _RATE_COLOUR}, most_labels=4)


def _colours(possible: Sequence[str], given: Sequence[str], ramp: Ramp) -> dict[str, str]:
    """Six levels keep their colours from day to day. Nineteen bands would be too alike, so only those given get one."""
    return colours_of(possible if len(possible) == len(LEVELS) else given, ramp)
