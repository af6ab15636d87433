"""The charts of a pipeline's report."""

from cefrflow.pipeline.reviews import scale_of
from cefrflow.pipeline.summary import Summary
from cefrflow.publishing.charts import DOUBT, GRADES, Chart, by_period, colours_of
from cefrflow.report import wording
from cefrflow.report.standing import Standing

_RATE, _RATE_COLOUR = "texts a minute", "#3489d1"


def grade_chart(standing: Standing, summary: Summary) -> Chart:
    annotator = standing.pipeline.annotator
    period, bars = by_period([(on, day.grades) for on, day in summary.days.items()])
    given = sorted({grade for _, counts in bars for grade in counts})
    scale = scale_of(annotator)
    # A short scale keeps its colours from day to day. Nineteen bands would be too alike.
    colours = colours_of(scale if 0 < len(scale) <= len(GRADES) else given, GRADES)
    what = f"{annotator.counted_column.capitalize()}s" if annotator.is_grader else "Input labels"
    return Chart(f"{what} by {period}", bars, colours, shares=True)


def span_chart(summary: Summary) -> Chart:
    period, bars = by_period([(on, day.spans) for on, day in summary.days.items()])
    widths = [int(width) for _, counts in bars for width in counts]
    widest = max([len(GRADES), *widths])
    every_width = [str(width) for width in range(1 if widest == len(GRADES) else min(widths), widest + 1)]
    return Chart(f"Uncertainty by {period}", bars, colours_of(every_width, DOUBT), shares=True)


def throughput_chart(standing: Standing) -> Chart:
    rates = [(run.started, rate) for run in reversed(standing.runs) if (rate := run.texts_per_minute)]
    bars = [(wording.moment(started, standing.now), {_RATE: rate}) for started, rate in rates]
    return Chart("Throughput", bars, {_RATE: _RATE_COLOUR}, most_labels=4)
