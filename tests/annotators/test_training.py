import json

import numpy as np
import pytest

import cefrflow
from cefrflow import samples
from cefrflow.errors import ConfigError, InputError, ModelError
from cefrflow.training.fitting import fold_of_each
from cefrflow.training.frozen import train_frozen
from support import plain
from support.project import write

SWEDISH = samples.read("swedish")


def test_frozen_prototypes_learn_and_the_folder_stands_alone(tmp_path, bert):
    """B2 has one example, C1 none, and two rows have no usable label."""
    rows = [row for row in SWEDISH if row["label"] in ("A1", "C2")]
    file = write(
        tmp_path / "a.csv", [*rows, SWEDISH[60], {"text": "Hej.", "label": "NA"}, {"text": "Tja.", "label": ""}]
    )
    trained = train_frozen("prototype", [file], str(bert), tmp_path / "model")
    assert (trained.examples, trained.skipped) == (41, 2)
    assert trained.scores["accuracy"] > 0.7
    config = json.loads((trained.folder / "config.json").read_text())
    assert str(bert.parent) not in str(config)
    texts = [row["text"] for row in rows]
    table = cefrflow.load("prototype", trained.folder, precision="fp32").annotate(texts)
    expected = plain.probabilities(
        bert, plain.stored_prototypes(trained.folder, "prototypes"), texts, config["temperature"]
    )
    np.testing.assert_allclose(plain.matrix(table, "probabilities"), expected, atol=1e-4)
    assert np.mean(np.array(table["level"]) == [row["label"] for row in rows]) > 0.85


def test_a_frozen_band_head_learns_loads_by_the_card_s_method_and_repeats_with_a_seed(tmp_path, qwen):
    rows = [
        {"question": "Why?", "text": row["text"] + "!" * (n % 2), "label": 5 + 2 * (n % 2)}
        for n, row in enumerate(SWEDISH[:40])
    ]
    file = write(tmp_path / "a.csv", rows)
    first, second = (train_frozen("band", [file], str(qwen), tmp_path / name) for name in "ab")
    assert first.scores["mean absolute error"] < 0.85  # any constant guess gives 1
    essays = [row["text"] for row in rows], ["Why?"] * len(rows)
    table = cefrflow.load("band", first.folder, precision="fp32").annotate(*essays)
    np.testing.assert_allclose(
        [table["mu"], table["sigma"]], plain.mu_and_sigma(first.folder, qwen, *essays), atol=1e-4
    )
    assert np.abs(np.array(table["mu"]) - [row["label"] for row in rows]).mean() < 0.5
    assert table == cefrflow.load("band", second.folder, precision="fp32").annotate(*essays)


def test_copies_of_a_text_never_straddle_a_fold():
    folds = fold_of_each([str(number % 20) for number in range(60)], seed=0).reshape(3, 20)
    assert (folds == folds[0]).all()
    assert folds[0].bincount().tolist() == [4] * 5


def test_bad_training_input_is_refused_and_leaves_no_folder(tmp_path, bert):
    good = write(tmp_path / "good.csv", SWEDISH)
    with pytest.raises(InputError, match=r"a\.csv: No column is called label"):
        train_frozen("prototype", [write(tmp_path / "a.csv", ["Hej."])], str(bert), tmp_path / "out/model")
    with pytest.raises(InputError, match="0 of 120 rows"):
        train_frozen("band", [good], str(bert), tmp_path / "out/model")
    with pytest.raises(ModelError, match="no model folder"):
        train_frozen("prototype", [good], "./none", tmp_path / "out/model")
    with pytest.raises(ConfigError, match="exists already"):
        train_frozen("prototype", [good], str(bert), tmp_path)
    assert not (tmp_path / "out/model").exists()
