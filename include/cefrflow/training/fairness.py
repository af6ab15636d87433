"""How a grader treats each group of learners, beside all the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from cefrflow.errors import InputError
from cefrflow.grading.scales import Numbers, Places
from cefrflow.training.metrics import Scores, Trial, intervals, resampled

_MOST_GROUPS, _FEWEST_TO_JUDGE = 50, 20
_FALSE_ALARMS = 0.05  # over the whole table
_COMPARED = {"mae": "mae_gap", "coverage": "coverage_gap", "bias": "bias"}


def group_names(column: str, cells: Sequence[str | None]) -> list[str]:
    """Spellings that differ in case or spacing are one group. An empty cell is in none."""
    spelled = [" ".join((cell or "").split()) for cell in cells]
    usual = {name.casefold(): name for name, _ in reversed(Counter(filter(None, spelled)).most_common())}
    if not usual:
        raise InputError(f"No labelled text has a value in a column called {column}. In a pipeline, `keep` it.")
    if len(usual) > _MOST_GROUPS:
        raise InputError(f"{column} has {len(usual):,} values. It takes a column with at most {_MOST_GROUPS}.")
    return [usual.get(name.casefold(), "") for name in spelled]


def by_group(trial: Trial, members: Numbers, learners: Places) -> dict[str, Any]:
    """`beyond_noise` lists the scores in which a group differs from the rest. It is None where either is too small."""
    groups, found = sorted(set(members.tolist()) - {""}), {}
    # Two groups are one comparison, seen from both sides.
    comparisons = len(_COMPARED) * (len(groups) if len(groups) > 2 else 1)
    needed = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / comparisons)
    for group in groups:
        inside, outside = members == group, (members != group) & (members != "")
        values, drawn = resampled(_scores(trial, inside, outside), learners)
        beyond = None
        if min(len(set(learners[side])) for side in (inside, outside)) >= _FEWEST_TO_JUDGE:
            noise = dict(zip(values, np.nanstd(drawn, axis=0), strict=True))
            beyond = [name for name, gap in _COMPARED.items() if abs(values[gap]) > needed * noise[gap]]
        found[group] = {"texts": int(inside.sum())} | intervals(values, drawn) | {"beyond_noise": beyond}
    return found


def _scores(trial: Trial, inside: Numbers, outside: Numbers) -> Callable[[Numbers], Scores]:
    grades, truth, step = trial.grades, trial.truth, trial.scale.step
    misses, covered = step * (grades.top - truth), (grades.low <= truth) & (truth <= grades.high)

    def scores(weights: Numbers) -> Scores:
        own, rest = weights * inside, weights * outside
        mae, coverage = (own @ each / own.sum() for each in (np.abs(misses), covered))
        # Every model pulls grades toward the middle, so a group is compared with others of the same true grade.
        usual = (np.bincount(truth, rest * misses) / np.bincount(truth, rest))[truth]
        matched = own * np.isfinite(usual)
        return {
            "mae": mae,
            "coverage": coverage,
            "bias": matched @ np.nan_to_num(misses - usual) / matched.sum(),
            "mae_gap": mae - rest @ np.abs(misses) / rest.sum(),
            "coverage_gap": coverage - rest @ covered / rest.sum(),
        }

    return scores
