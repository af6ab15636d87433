"""The plots on a dataset's card. Like the card, they are made from the manifest alone."""

from cefrflow.publishing.charts import GRADES, Chart, by_period, colours_of
from cefrflow.publishing.manifest import NO_VALUE, PLOT_OF_DAYS, PLOT_OF_TOTALS, Manifest


def draw_plots(manifest: Manifest) -> dict[str, str]:
    """The SVG for each of the manifest's `plots`."""
    counted = manifest.about.counted_column
    totals = _valued(manifest.total("values"))
    colours = colours_of(list(totals), GRADES)
    bars = [(value, {value: count}) for value, count in totals.items()]
    charts = {PLOT_OF_TOTALS: Chart(f"Rows by {counted}", bars, colours, most_labels=len(bars))}
    if PLOT_OF_DAYS in manifest.plots:
        days = [(day, _valued(counts)) for file in manifest.files for day, counts in file.values_by_day.items()]
        period, periods = by_period(days)
        charts[PLOT_OF_DAYS] = Chart(f"Share of each {counted}, by {period}", periods, colours, shares=True)
    return {path: str(charts[path].svg(standalone=True)) for path in manifest.plots}


def _valued(counts: dict[str, int]) -> dict[str, int]:
    return {value: count for value, count in counts.items() if value != NO_VALUE}
