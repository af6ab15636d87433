"""Bar charts as SVG, for the dataset card and the report. They read on a light page and on a dark one."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

Counts = Mapping[str, float]
Ramp = Sequence[tuple[int, int, int]]
GRADES: Ramp = [(242, 193, 78), (139, 195, 94), (47, 172, 150), (52, 137, 209), (108, 99, 214), (176, 76, 178)]
DOUBT: Ramp = [(84, 160, 214), (168, 196, 214), (242, 193, 78), (235, 134, 60), (208, 66, 76)]
_MOST_BARS, _MOST_LABELS = 60, 6
_PERIODS: dict[str, tuple[Callable[[date], date], str]] = {
    "day": (lambda day: day, "{0.day} {0:%b}"),
    "week": (lambda day: day - timedelta(day.weekday()), "{0.day} {0:%b %y}"),
    "month": (lambda day: day.replace(day=1), "{0:%b %Y}"),
    "year": (lambda day: day.replace(month=1, day=1), "{0:%Y}"),
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    undefined=StrictUndefined,
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Sequence[tuple[str, Counts]]  # each stacked in the order of `colours`
    colours: Mapping[str, str]
    shares: bool = False  # every bar is full height
    most_labels: int = _MOST_LABELS

    @property
    def top(self) -> float:
        """The least round number above every bar that halves to a whole one."""
        highest = max((sum(counts.values()) for _, counts in self.bars), default=0)
        unit = 10 ** math.floor(math.log10(max(highest, 10)) - 1)
        return float(
            next(unit * step for step in (2, 4, 10, 12, 16, 20, 30, 40, 60, 80, 100) if unit * step >= highest)
        )

    def svg(self, *, standalone: bool = False) -> Markup:
        """In a page it takes the width that it is given. Standalone, it has a size, a title and a legend."""
        return Markup(_TEMPLATES.get_template("chart.svg.j2").render(chart=self, standalone=standalone))


def colours_of(values: Sequence[str], ramp: Ramp) -> dict[str, str]:
    """Spreads ordered values along the ramp."""
    places, stops = np.linspace(0, 1, len(values)), np.linspace(0, 1, len(ramp))
    mixed = np.transpose([np.interp(places, stops, channel) for channel in zip(*ramp, strict=True)])
    return {value: "#" + bytes(map(round, rgb)).hex() for value, rgb in zip(values, mixed, strict=True)}


def by_period(days: Sequence[tuple[date, Counts]]) -> tuple[str, list[tuple[str, Counts]]]:
    """Sums by the shortest period that gives few enough bars. A period with nothing in it has no bar."""
    held = [(day, counts) for day, counts in days if any(counts.values())]
    fitting = (name for name, (start, _) in _PERIODS.items() if len({start(day) for day, _ in held}) <= _MOST_BARS)
    period = next(fitting, "year")
    start_of, label = _PERIODS[period]
    sums: defaultdict[date, Counter[str]] = defaultdict(Counter)
    for day, counts in held:
        sums[start_of(day)].update(counts)
    return period, [(label.format(start), sums[start]) for start in sorted(sums)]
