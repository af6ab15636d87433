"""The plots on a dataset's card. Like the card, they are made from the manifest alone."""

from cefrflow.publishing.charts import GRADES, Chart, by_period, colours_of
from cefrflow.publishing.manifest import NO_VALUE, Subset


def draw_plots(subset: Subset) -> dict[str, str]:
    """The SVG for each of its `plots`."""
    counted, totals = subset.about.counted_column, _valued(subset.total("values"))
    colours, bars = colours_of(list(totals), GRADES), [(value, {value: count}) for value, count in totals.items()]
    period, periods = by_period(
        [(day, _valued(counts)) for file in subset.files for day, counts in file.values_by_day.items()]
    )
    charts = (
        Chart(f"Rows by {counted}", bars, colours, most_labels=len(bars)),
        Chart(f"Share of each {counted}, by {period}", periods, colours, shares=True),
    )
    return {path: str(chart.svg(standalone=True)) for path, chart in zip(subset.plots, charts, strict=False)}


def _valued(counts: dict[str, int]) -> dict[str, int]:
    return {value: count for value, count in counts.items() if value != NO_VALUE}
