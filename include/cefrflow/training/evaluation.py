"""A grader's scores on labelled texts, as evaluation.json and its plots."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cefrflow.grading.agreement import confusion
from cefrflow.grading.scales import Numbers, Places
from cefrflow.grading.titles import SCORE_TITLES
from cefrflow.training import plots
from cefrflow.training.criteria import criteria_scores, ratings_of
from cefrflow.training.examples import Examples
from cefrflow.training.fairness import by_group, group_names
from cefrflow.training.metrics import Trial, ranked, with_intervals

Evaluation = dict[str, Any]
FORMAT_VERSION = 1


def summarise(trial: Trial, examples: Examples, rows: Places, rated: dict[str, Numbers], by: str | None) -> Evaluation:
    """`trial` is of those `rows`, and so is what the model `rated` on each criterion."""
    names, truth, groups, lengths = trial.scale.names, trial.truth, examples.groups[rows], examples.lengths
    present = np.union1d(truth, trial.grades.top)
    scores = {
        "cefrflow_format": FORMAT_VERSION,
        "texts": len(truth),
        "overall": with_intervals(trial.overall(), groups),
        "length_baseline": {} if lengths is None else _length_baseline(trial, groups, lengths[rows]),
        "per_level": {
            names[place]: {"texts": int((truth == place).sum())} | with_intervals(trial.of_grade(int(place)), groups)
            for place in present
        },
        "confusion": confusion(truth, trial.grades.top, len(names))[np.ix_(present, present)].tolist(),
    }
    if rated := {name: given for name, given in rated.items() if name in examples.columns}:
        scores["criteria"] = criteria_scores(rated, ratings_of(examples, list(rated))[rows], groups)
    if by:
        members = np.array(group_names(by, examples.columns[by]))[rows]
        scores |= {"by": by, "groups": by_group(trial, members, groups)}
    return scores


def _length_baseline(trial: Trial, groups: Places, lengths: Numbers) -> Evaluation:
    """A straight line on the logarithm of length. It is fitted to these very labels, which favours it."""
    known = np.stack([np.log(lengths), np.ones(len(lengths))], axis=1)
    guesses = known @ np.linalg.lstsq(known, trial.truth)[0]
    given = guesses.round().clip(trial.truth.min(), trial.truth.max()).astype(np.int64)
    return with_intervals(ranked(trial.scale, trial.truth, given, lengths), groups)


def save(evaluation: Evaluation, trial: Trial, folder: Path, model_config: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "evaluation.json").write_text(json.dumps(evaluation, indent=2, allow_nan=False))
    plots.confusion_matrix(
        evaluation["confusion"], list(evaluation["per_level"]), trial.scale.noun, folder / "confusion.png"
    )
    plots.reliability(trial, folder / "reliability.png")
    if importances := model_config.get("importances"):
        plots.importance(importances, folder / "importance.png")


def tables(evaluation: Evaluation, *, per_level_intervals: bool) -> list[list[list[str]]]:
    """The scores as rows of text, each table's header first."""
    baseline, levels = evaluation["length_baseline"], evaluation["per_level"]
    overall = [
        [SCORE_TITLES[name], _shown(score), _shown(baseline.get(name))] for name, score in evaluation["overall"].items()
    ]
    columns = [name for name in next(iter(levels.values())) if name != "texts"]
    found = [
        [["", "Model (95% interval)", "Length alone"], *overall],
        _table("", levels, columns, intervals=per_level_intervals),
    ]
    if criteria := evaluation.get("criteria"):
        found.append(_table("Criterion", criteria, ["rmse", "mae", "rmse_of_mean"]))
    if groups := evaluation.get("groups"):
        verdicts = ["Differs beyond noise in", *(_verdict(scores["beyond_noise"]) for scores in groups.values())]
        rows = _table(evaluation["by"], groups, ["mae", "coverage", "bias"])
        found.append([[*row, verdict] for row, verdict in zip(rows, verdicts, strict=True)])
    if recipes := evaluation.get("recipes"):
        names = list(next(iter(recipes.values())))
        compared = [[recipe, *(f"{scores[name]:.3f}" for name in names)] for recipe, scores in recipes.items()]
        found.append([["Recipe", *(SCORE_TITLES[name] for name in names)], *compared])
    return found


def _table(title: str, rows: dict[str, Any], columns: list[str], *, intervals: bool = True) -> list[list[str]]:
    cells = (
        [name, f"{scores['texts']:,}", *(_shown(scores[column], interval=intervals) for column in columns)]
        for name, scores in rows.items()
    )
    return [[title, "Texts", *(SCORE_TITLES[column] for column in columns)], *cells]


def _verdict(beyond_noise: list[str] | None) -> str:
    return "too few to tell" if beyond_noise is None else ", ".join(beyond_noise) or "nothing"


def _shown(score: dict[str, float | None] | None, *, interval: bool = True) -> str:
    if not score or score["value"] is None:
        return ""
    if not interval or score["low"] is None:
        return f"{score['value']:.2f}"
    return f"{score['value']:.3f} ({score['low']:.3f} to {score['high']:.3f})"
