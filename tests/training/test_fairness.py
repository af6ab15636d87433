"""Scores by group, their intervals, and doubt that predicts nothing."""

import numpy as np
import pytest

from cefrflow.errors import InputError
from cefrflow.grading.scales import BAND_SCALE
from cefrflow.models.kinds import configure
from cefrflow.training.conformal import fit_calibration
from cefrflow.training.fairness import by_group, group_names
from cefrflow.training.metrics import Trial, with_intervals

COUNT = 1200
GROUPS = np.array(["a", "b"] * (COUNT // 2))


def graded(shift=0.0, ability=0.0, sigma=0.5, seed=0):
    """By a model that pulls toward the middle. Group b is abler by `ability`, and is given `shift` more."""
    random, is_b = np.random.default_rng(seed), GROUPS == "b"
    truth = (2 * random.normal(6 + ability * is_b, 1)).round().clip(0, 18).astype(int)
    mu = 6 + 0.6 * (truth / 2 - 6) + random.normal(shift * is_b, sigma)
    return np.stack([mu, np.broadcast_to(sigma, COUNT)], axis=1), truth


def trial(raw, truth):
    return Trial(BAND_SCALE, BAND_SCALE.grades(raw, None), truth)


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize(("shift", "ability"), [(0, 0), (0, 1), (-0.3, 0), (0.3, 1)])
def test_bias_is_what_remains_at_equal_true_grade(shift, ability):
    found = by_group(trial(*graded(shift, ability)), GROUPS, np.arange(COUNT))
    assert (found["b"]["texts"], found["b"]["bias"]["value"]) == (600, pytest.approx(shift, abs=0.1))
    assert ("bias" in found["b"]["beyond_noise"]) == bool(shift)


def test_a_small_group_gets_no_verdict_and_spellings_are_one_group():
    names = group_names("sex", ["Female", " female", "Female", None, *["Male"] * (COUNT - 4)])
    found = by_group(trial(*graded()), np.array(names), np.arange(COUNT))
    assert {name: (own["texts"], own["beyond_noise"]) for name, own in found.items()} == {
        "Female": (3, None),
        "Male": (COUNT - 4, None),
    }
    with pytest.raises(InputError, match="No labelled text has a value in a column called sex"):
        group_names("sex", [None, " "])


@pytest.mark.parametrize("count", [12, 60, COUNT])
def test_every_score_lies_in_its_own_interval(count):
    raw, truth = graded(sigma=np.linspace(0.3, 1.5, COUNT))
    found = with_intervals(trial(raw[:: COUNT // count], truth[:: COUNT // count]).overall(), np.arange(count))
    assert [
        name
        for name, own in found.items()
        if own["value"] and not 0 <= own["low"] <= own["value"] <= own["high"] and name not in ("qwk", "spearman")
    ] == []


@pytest.mark.parametrize("predicts", [False, True])
def test_doubt_that_predicts_no_error_sends_only_flagged_texts_to_review(predicts):
    raw, truth = graded(sigma=np.linspace(0.2, 1.5, COUNT))
    if not predicts:
        raw[:, 1] = np.random.default_rng(1).permutation(raw[:, 1])
    grader = configure("band").calibrated(fit_calibration("band", BAND_SCALE, raw, truth).as_json(), "")
    marked = grader.outputs(raw, np.arange(COUNT) < 12)["needs_review"].to_numpy(zero_copy_only=False)
    assert marked.mean() == pytest.approx(0.21 if predicts else 0.01, abs=0.005)
    assert ("did not predict" in grader.notes["needs_review"]) != predicts
