import json

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as reference
from typer.testing import CliRunner

import cefrflow
from cefrflow import samples
from cefrflow.cli.app import app
from cefrflow.errors import PublishError
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import BAND_SCALE
from cefrflow.training.metrics import Trial, with_intervals
from cefrflow.training.pushing import push
from cefrflow.training.train import train
from support.project import write
from support.training import NO_BASE

SWEDISH = samples.read("swedish")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return train("features", [write(folder / "a.csv", SWEDISH[::2])], folder / "model", NO_BASE).folder


@pytest.mark.slow
def test_scores_are_those_of_the_published_columns_by_scikit_learn(model, tmp_path):
    rows = SWEDISH[1::2] + SWEDISH[:1]
    arguments = ["features", write(tmp_path / "a.csv", rows), "--model", model, "--json", "-o", tmp_path / "out"]
    done = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    scores = json.loads(done.stdout)
    assert scores == json.loads((tmp_path / "out/evaluation.json").read_text())
    assert {path.stem for path in tmp_path.glob("out/*.png")} == {"confusion", "reliability", "importance"}
    assert "trained on, which flatter it: 1." in done.stderr

    table = cefrflow.load("features", model).annotate([row["text"] for row in rows]).to_pydict()
    truth = np.array([LEVELS.index(row["label"]) for row in rows])
    given, low, high = (
        np.array([LEVELS.index(level) for level in table[name]]) for name in ("level", "level_low", "level_high")
    )
    confidence = np.array(table["confidence"])
    bins = [(confidence * 10).astype(int).clip(0, 9) == number for number in range(10)]
    expected = {
        "accuracy": reference.accuracy_score(truth, given),
        "adjacent_accuracy": np.mean(abs(truth - given) <= 1),
        "macro_f1": reference.f1_score(truth, given, average="macro"),
        "weighted_f1": reference.f1_score(truth, given, average="weighted"),
        "qwk": reference.cohen_kappa_score(truth, given, labels=range(6), weights="quadratic"),
        "mae": reference.mean_absolute_error(truth, given),
        "spearman": spearmanr(truth, table["expected_level"]).statistic,
        "calibration_error": sum(
            own.mean() * abs(confidence[own].mean() - (truth == given)[own].mean()) for own in bins if own.any()
        ),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low + 1),
    }
    assert {name: scores["overall"][name]["value"] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert all(
        scores["overall"][name]["low"] < expected[name] < scores["overall"][name]["high"] for name in ("qwk", "mae")
    )
    per_level = [
        [scores["per_level"][level][name]["value"] for level in LEVELS] for name in ("precision", "recall", "f1")
    ]
    np.testing.assert_allclose(per_level, reference.precision_recall_fscore_support(truth, given)[:3], atol=1e-4)
    lengths = spearmanr(truth, [len(row["text"]) for row in rows]).statistic
    assert scores["length_baseline"]["spearman"]["value"] == pytest.approx(lengths, abs=1e-4)


def test_bands_are_scored_in_bands_and_one_learner_s_texts_count_as_one_draw():
    raw, truth = np.array([[6.0, 0.5], [7.1, 0.5]] * 50), np.array([12, 12] * 50)
    trial = Trial(BAND_SCALE, BAND_SCALE.grades(raw, None), truth)
    apart, together = (with_intervals(trial.overall(), groups) for groups in (np.arange(100), np.arange(100) % 10))
    assert (apart["mae"]["value"], apart["adjacent_accuracy"]["value"], apart["spearman"]["value"]) == (0.5, 0.5, None)
    assert together["mae"]["high"] - together["mae"]["low"] > 2 * (apart["mae"]["high"] - apart["mae"]["low"])


def test_a_model_goes_to_a_private_repo_with_its_card_and_comes_back_calibrated(model, hub):
    push(model, "lab/levels")
    repo = hub.repos["models", "lab/levels"]
    assert (repo.private, len(repo.history)) == (True, 2)
    assert "trained_on.hashes" not in repo.files
    card = repo.files["README.md"].decode()
    assert "| Range coverage |" in card
    assert "(evaluation/confusion.png)" in card
    assert "evaluation/confusion.png" in repo.files
    pushed, local = (cefrflow.load("features", name).annotate([SWEDISH[1]["text"]]) for name in ("lab/levels", model))
    assert pushed == local
    assert pushed["calibrated"].to_pylist() == [True]
    repo.private = False
    with pytest.raises(PublishError, match="is public"):
        push(model, "lab/levels")
