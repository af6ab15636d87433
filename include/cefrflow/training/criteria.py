"""Reads a rubric's ratings, learns them, and scores what was learnt. A missing rating is NaN, and is left out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cefrflow.errors import ConfigError, InputError
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Places
from cefrflow.models.criteria import Criteria
from cefrflow.models.roles import plain_name
from cefrflow.training.examples import Examples
from cefrflow.training.metrics import Scores, with_intervals
from cefrflow.training.ridge import fit_lines

_FEWEST_RATINGS = 10


def criteria_named(spelled: str | None) -> list[str]:
    """`grammar, cohesion`"""
    names = [name.strip() for name in (spelled or "").split(",") if name.strip()]
    if len(set(map(plain_name, names))) < len(names):
        raise ConfigError("criteria: a column is named twice.")
    return names


def ratings_of(examples: Examples, names: Sequence[str]) -> Numbers:
    """Texts x criteria. Levels count from 1, and among them a number is a code for none."""
    found = np.full((len(examples.truth), len(names)), np.nan)
    for column, name in zip(found.T, names, strict=True):
        levels, numbers = (np.array(list(map(read, examples.columns[name]))) for read in (_level, _number))
        column[:] = max(levels, numbers, key=lambda each: np.isfinite(each).sum())
    return found


def require_ratings(examples: Examples, names: Sequence[str]) -> None:
    for name, count in zip(names, np.isfinite(ratings_of(examples, names)).sum(axis=0), strict=True):
        if count < _FEWEST_RATINGS:
            raise InputError(
                f"{count} texts have a number or a level in a column called {name}, and a criterion takes "
                f"{_FEWEST_RATINGS}. Check its name. In a pipeline, list it under `keep`."
            )


def fit_criteria(names: Sequence[str], features: Numbers, scale: Numbers, ratings: Numbers, folds: Places) -> Criteria:
    """The lines are fitted to `features` times `scale`, and apply to them as they are."""
    weight, bias, is_rated = np.zeros((features.shape[1], len(names))), np.zeros(len(names)), np.isfinite(ratings)
    bounds = np.zeros((2, len(names)))
    for rows in np.unique(is_rated, axis=1).T:  # criteria that the same texts have share the work
        own = np.flatnonzero((is_rated == rows[:, None]).all(axis=0))
        if len(set(folds[rows])) < 2:
            raise InputError(f"Too few learners have a rating in {names[int(own[0])]}.")
        given = ratings[np.ix_(rows, own)]
        lines = fit_lines(features[rows] * scale, given, folds[rows])
        weight[:, own], bias[own] = np.stack([line.weight * scale for line in lines], 1), [line.bias for line in lines]
        bounds[:, own] = given.min(axis=0), given.max(axis=0)
    return Criteria(names, weight, bias, bounds)


def criteria_scores(given: dict[str, Numbers], ratings: Numbers, groups: Places) -> dict[str, Any]:
    """Of those that have any rating. `rmse_of_mean` is that of always giving the ratings' mean."""

    def of(given: Numbers, ratings: Numbers, groups: Places) -> dict[str, Any]:
        def scores(weights: Numbers) -> Scores:
            misses, centred = given - ratings, ratings - np.average(ratings, weights=weights)
            return {
                "rmse": np.sqrt(np.average(misses**2, weights=weights)),
                "mae": np.average(np.abs(misses), weights=weights),
                "rmse_of_mean": np.sqrt(np.average(centred**2, weights=weights)),
            }

        return {"texts": len(ratings)} | with_intervals(scores, groups)

    rated = zip(given, given.values(), ratings.T, np.isfinite(ratings).T, strict=True)
    return {name: of(own[rows], truth[rows], groups[rows]) for name, own, truth, rows in rated if rows.any()}


def _level(cell: str | None) -> float:
    place = LEVEL_SCALE.place(cell)
    return math.nan if place is None else place + 1


def _number(cell: str | None) -> float:
    with suppress(ValueError):
        return number if math.isfinite(number := float((cell or "").replace(",", "."))) else math.nan
    return math.nan
