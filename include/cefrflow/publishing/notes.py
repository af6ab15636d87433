"""What a run's report points out about a dataset. None of it stops a publish."""

import math

from cefrflow.errors import some
from cefrflow.publishing.destination import Head
from cefrflow.publishing.manifest import NO_VALUE, Subset, is_loaded
from cefrflow.wording import size

_LARGE_BYTES = 500_000_000
_FEWEST_ROWS = 30
_LEAST_SHIFT = 0.15


def shift_note(old: Subset | None, new: Subset) -> str | None:
    """Compares the added rows with the earlier ones, or after a model change, all with all."""
    if old is None or old.about.kind != new.about.kind:
        return None
    before, after = old.total("values"), new.total("values")
    if old.about.fingerprint == new.about.fingerprint:
        after = {value: max(0, count - before.get(value, 0)) for value, count in after.items()}
    values = sorted({*before, *after} - {NO_VALUE})
    counts = [[side.get(value, 0) for value in values] for side in (before, after)]
    totals = [sum(side) for side in counts]
    if min(totals) < _FEWEST_ROWS:
        return None
    gaps = [
        abs(sum(counts[0][: end + 1]) / totals[0] - sum(counts[1][: end + 1]) / totals[1]) for end in range(len(values))
    ]
    # The Kolmogorov-Smirnov bound at 1%, so that a small night's noise is not reported.
    if max(gaps) < max(_LEAST_SHIFT, 1.63 * math.sqrt(1 / totals[0] + 1 / totals[1])):
        return None
    was, now = (
        ", ".join(f"{value} {count / total:.0%}" for value, count in zip(values, side, strict=True) if count)
        for side, total in zip(counts, totals, strict=True)
    )
    return f"The distribution of {new.about.counted_column} has shifted. It was {was}. The new rows have {now}."


def shuffle_note(subset: Subset) -> str | None:
    if not subset.about.shuffled or (total := sum(file.size for file in subset.files)) < _LARGE_BYTES:
        return None
    return (
        f"One new row changes the whole shuffled order, so each night with new text uploads {size(total)}. "
        "With publish.shuffle set to false, a night uploads about what it added."
    )


def stray_note(head: Head) -> str | None:
    strays = sorted(filter(is_loaded, head.paths.difference(head.our_files)))
    return f"cefrflow did not write {some(strays)}, which readers may load as part of the dataset." if strays else None
