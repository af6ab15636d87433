import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cefrflow
from cefrflow import samples
from cefrflow.errors import InputError, ModelError
from cefrflow.grading.calibration import Calibration
from cefrflow.grading.scales import BAND_SCALE, LEVEL_SCALE, softmax
from cefrflow.models.kinds import configure
from cefrflow.training.conformal import fit_calibration
from cefrflow.training.existing_models import calibrate
from cefrflow.training.train import train
from support.project import write
from support.training import NO_BASE

SWEDISH = samples.read("swedish")


def overconfident(scale, count, random):
    """Raw outputs that are six times too sure, some texts being much harder than others, and the true grades."""
    hardness = random.choice([0.3, 0.9], count, p=[0.7, 0.3])
    if scale is BAND_SCALE:
        mu = random.uniform(4, 8, count)
        return np.stack([mu, hardness / 6], axis=1), np.round(2 * random.normal(mu, hardness)).clip(0, 18).astype(int)
    logits = -0.5 * ((np.arange(6) - random.uniform(0, 5, (count, 1))) / hardness[:, None]) ** 2
    return 6 * logits, (softmax(logits).cumsum(axis=1) < random.random((count, 1))).sum(axis=1)


@pytest.mark.parametrize("scale", [LEVEL_SCALE, BAND_SCALE], ids=["levels", "bands"])
def test_a_hundred_labels_give_ranges_that_hold_and_doubts_that_matter(scale):
    random = np.random.default_rng(0)
    raw, truth = overconfident(scale, 10_000, random)
    fits = [fit_calibration("any", scale, *overconfident(scale, 100, random)) for _ in range(60)]
    graded = [scale.grades(raw, fitted) for fitted in (None, *fits)]
    uncalibrated, *coverages = (np.mean((grades.low <= truth) & (truth <= grades.high)) for grades in graded)
    assert uncalibrated < 0.89
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.015)
    assert np.median([fitted.temperature for fitted in fits]) == pytest.approx(6, rel=0.15)
    assert np.mean([grades.doubtful for grades in graded[1:]]) == pytest.approx(0.2, abs=0.03)
    misses = np.abs(graded[1].top - truth)
    assert misses[graded[1].doubtful].mean() > 1.5 * misses[~graded[1].doubtful].mean()


@given(st.lists(st.floats(-30, 30), min_size=6, max_size=6), st.floats(0, 1), st.floats(0, 1), st.floats(0.1, 10))
def test_a_range_holds_the_grade_and_only_grows_with_its_reach(logits, reach, more, temperature):
    for scale, raw in ((LEVEL_SCALE, [logits]), (BAND_SCALE, [[logits[0], abs(logits[1]) + 0.01]])):
        narrow, wide, whole = (
            scale.grades(
                np.array(raw), Calibration(kind="", labels=1, temperature=temperature, reach=at, review_above=0)
            )
            for at in (reach, reach + more, 1.01)
        )
        assert wide.low <= narrow.low <= narrow.top <= narrow.high <= wide.high
        assert (whole.low, whole.high, narrow.top) == (0, len(scale.names) - 1, scale.grades(np.array(raw), None).top)


def test_calibrating_republishes_with_no_new_computing(project, prototype, tmp_path):
    folder = shutil.copytree(prototype, tmp_path / "borrowed")
    project.configure(annotator={"model": str(folder)}).write("a.csv", [row["text"] for row in SWEDISH[::10]])
    project.run()
    before = project.rows()
    done = calibrate(configure("prototype", model=folder), [samples.path("swedish")])
    assert (done.path, done.is_in_model) == (folder / "calibration.json", True)
    assert done.after["coverage"] >= 0.9
    project.run()
    assert project.computed == 0
    assert [(row["id"], row["level"], row["model"]) for row in project.rows()] == [
        (row["id"], row["level"], row["model"]) for row in before
    ]
    assert (project.column("calibrated"), before[0]["calibrated"]) == ([True] * 12, False)
    direct = cefrflow.load("prototype", folder, precision="fp32").annotate([row["text"] for row in project.rows()])
    np.testing.assert_allclose(direct["confidence"], [row["confidence"] for row in project.rows()], atol=1e-4)


def test_a_hub_model_gets_a_file_that_fits_no_other_model(project, prototype, hub, monkeypatch):
    repo = hub.add("lab/levels", prototype, kind="models")
    monkeypatch.chdir(project.folder)
    done = calibrate(configure("prototype", model="lab/levels"), [samples.path("swedish")])
    assert (str(done.path), done.is_in_model) == ("calibrations/lab--levels.json", False)
    monkeypatch.chdir("/")
    project.configure(annotator={"model": "lab/levels", "calibration": str(done.path)}).write("a.csv", ["Hej på dig."])
    project.run()
    assert project.column("calibrated") == [True]
    repo.commit(repo.files, "retrained")
    for model in ("lab/levels", prototype):
        with pytest.raises(ModelError, match="another model"):
            cefrflow.load("prototype", model, calibration=project.folder / done.path)


def test_a_calibration_holds_only_under_the_settings_that_it_was_fitted_with(prototype, tmp_path):
    folder = shutil.copytree(prototype, tmp_path / "model")

    def calibrated(**settings):
        return cefrflow.load("prototype", folder, **settings).annotate(["Hej på dig."])["calibrated"][0].as_py()

    path = calibrate(configure("prototype", model=folder, max_tokens=20), [samples.path("swedish")]).path
    assert [calibrated(max_tokens=20), calibrated(max_tokens=20, precision="fp32", calibration=path)] == [True, True]
    assert [calibrated(), calibrated(calibration=path), calibrated(max_tokens=20, aggregation="mean_cosine")] == [
        False
    ] * 3

    first_format = {"cefrflow_format": 1, "kind": "prototype", "labels": 60, "model": None}
    path.write_text(json.dumps(first_format | {"temperature": 2.0, "reach": 0.8, "review_above": 0.7}))
    assert (calibrated(), calibrated(max_tokens=20)) == (True, False)


def test_band_calibration_scales_sigma_and_leaves_mu(band, tmp_path):
    rows = [{"text": row["text"], "band": 4 + number % 5} for number, row in enumerate(SWEDISH[:60])]
    done = calibrate(configure("band", model=band), [write(tmp_path / "a.csv", rows)], tmp_path / "c.json")
    plain, fitted = (
        cefrflow.load("band", band, calibration=path).annotate(["An essay."]).to_pylist()[0]
        for path in (None, done.path)
    )
    assert (fitted["mu"], fitted["band"], fitted["calibrated"]) == (plain["mu"], plain["band"], True)
    assert fitted["sigma"] == pytest.approx(plain["sigma"] * done.fitted.temperature)


@pytest.mark.usefixtures("quick")
@pytest.mark.slow
def test_only_a_fair_sample_counts_toward_the_fewest_labels(tmp_path):
    seen = write(tmp_path / "seen.csv", SWEDISH[::2])
    annotator = configure("features", model=train("features", [seen], tmp_path / "model", NO_BASE).folder)
    reviewed = [{"text": row["text"], "reviewed_label": row["label"]} for row in SWEDISH[1::2]]
    for rows, said in [
        (SWEDISH[1:60:2], "30 labels are too few"),
        (SWEDISH[::2], "60 texts that the model was trained on"),
        (reviewed, "60 texts that were chosen for review"),
        (SWEDISH[1:60:2] * 2, "30 texts that are copies"),
    ]:
        with pytest.raises(InputError, match=said):
            calibrate(annotator, [write(tmp_path / "a.csv", rows)])
    assert calibrate(annotator, [samples.path("swedish")]).fitted.labels == 60
    with pytest.raises(ModelError, match="not a calibration"):
        calibrate(annotator, [samples.path("swedish")], seen)
    mixed = train("features", [seen, write(tmp_path / "b.csv", reviewed)], tmp_path / "mixed", NO_BASE)
    assert (mixed.examples, json.loads((mixed.folder / "calibration.json").read_text())["labels"]) == (120, 60)
    assert train("features", [tmp_path / "b.csv"], tmp_path / "unfair", NO_BASE).evaluation == {}
