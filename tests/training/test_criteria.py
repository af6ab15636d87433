"""Rubrics, and `band` on an encoder. The texts and their ratings are model-written."""

import csv

import numpy as np
import pytest

import cefrflow
from cefrflow import samples
from cefrflow.errors import ConfigError, InputError
from cefrflow.models.kinds import configure
from cefrflow.training.existing_models import evaluate
from cefrflow.training.options import Options
from cefrflow.training.train import train
from support.project import NAME, write
from support.reviewing import queued

pytestmark = pytest.mark.usefixtures("quick")
# The marks at the end give the band away, and commas the rating. Every fifth has none.
MARKED = [
    {
        "text": row["text"] + "!" * 20 * (n % 2) + "," * 10 * (n % 3),
        "label": 5 + 2 * (n % 2),
        "Use of commas": "" if n % 5 == 0 else f"{3 + n % 3},0",
    }
    for n, row in enumerate(samples.read("swedish")[:45])
]
TEXTS = [row["text"] for row in MARKED]


def trained(tmp_path, kind, rows, **options):
    return train(kind, [write(tmp_path / "a.csv", rows)], tmp_path / "model", Options(precision="fp32", **options))


@pytest.mark.parametrize(
    ("base", "options"), [("bert", {}), ("bert", {"blocks": 1}), ("qwen", {"frozen": True})], ids=str
)
def test_band_learns_criteria_and_leaves_out_a_missing_rating(request, tmp_path, base, options):
    folder = str(request.getfixturevalue(base))
    result = trained(tmp_path, "band", MARKED, base=folder, criteria="use of commas", **options)
    scores = result.evaluation["criteria"]["use of commas"]
    assert (scores["texts"], result.evaluation["overall"]["mae"]["value"] < 0.7) == (36, True)
    assert scores["rmse"]["value"] < scores["rmse_of_mean"]["value"]
    rows = cefrflow.load("band", result.folder, precision="fp32").annotate([*TEXTS, "", TEXTS[0]]).to_pylist()
    assert (rows[-2]["criteria"], rows[-1]["criteria"]) == (None, pytest.approx(rows[0]["criteria"], abs=1e-3))
    misses = np.array([row["criteria"]["use of commas"] for row in rows[:45]]) - (3 + np.arange(45) % 3)
    assert np.abs(misses).mean() < 0.45
    assert np.abs(np.array([row["mu"] for row in rows[:45]]) - [row["label"] for row in MARKED]).mean() < 0.5


def test_band_on_an_encoder_reads_a_long_essay_whole(tmp_path, bert):
    folder = trained(tmp_path, "band", MARKED, base=str(bert)).folder
    long = " ".join(row["text"] for row in samples.read("swedish"))
    table = cefrflow.load("band", folder, precision="fp32").annotate([f"{long} aaaa", f"{long} zzzz"])
    assert (table["flags"].to_pylist(), table["tokens"][0].as_py() > 2000) == ([[], []], True)
    assert (
        3 < table["mu"][0].as_py() != table["mu"][1].as_py() < 9
    )  # though it is a hundred times any that it was taught
    with pytest.raises(ConfigError, match="is on an encoder"):
        cefrflow.load("band", folder, endpoint="http://127.0.0.1:1/v1")


def test_criteria_reach_the_dataset_the_exports_the_queue_and_evaluate(project, tmp_path):
    german = samples.read("german")
    folder = trained(tmp_path, "features", german, base="none", criteria="grammar, vocabulary").folder
    project.configure(annotator={"kind": "features", "model": str(folder)}).write("a.csv", [german[1], german[36]])
    project.run()
    weak, strong = sorted(project.rows(), key=lambda row: row["expected_level"])
    assert 1 <= weak["criteria"]["grammar"] < 2 < 5 < strong["criteria"]["vocabulary"] <= 6
    project.command("export", NAME, "-o", tmp_path / "flat.csv")
    flat = csv.DictReader((tmp_path / "flat.csv").read_text("utf-8-sig").splitlines())
    assert min(float(row["criteria_grammar"]) for row in flat) == pytest.approx(weak["criteria"]["grammar"])
    assert sorted(text.graded.criteria["grammar"] for text in queued(project)) == [
        row["criteria"]["grammar"] for row in (weak, strong)
    ]
    partly = write(tmp_path / "b.csv", [row | {"vocabulary": "-"} for row in german])
    scores = evaluate(configure("features", model=folder), [partly], tmp_path / "scores")["criteria"]
    assert (list(scores), scores["grammar"]["rmse"]["value"] < 0.5) == (["grammar"], True)


def test_a_criterion_that_no_column_has_is_refused_before_any_model_is_loaded(tmp_path):
    with pytest.raises(InputError, match="0 texts have a number or a level in a column called style"):
        trained(tmp_path, "band", MARKED, base="./nowhere", criteria="style")
