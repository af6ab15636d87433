import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cefrflow
from cefrflow import samples
from cefrflow.annotators.prototype.settings import Prototype
from cefrflow.errors import ModelError
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE
from cefrflow.training.options import Options
from cefrflow.training.train import train
from support import plain, tiny_models
from support.project import write

PROTOTYPES = torch.randn(6, 3, tiny_models.WIDTH, generator=torch.Generator().manual_seed(2))
FLAT = {"by_level": lambda cube: cube.flatten(0, 1), "by_prototype": lambda cube: cube.transpose(0, 1).flatten(0, 1)}


def probabilities(folder, texts, **settings):
    return plain.matrix(
        cefrflow.load("prototype", folder, **{"precision": "fp32"} | settings).annotate(texts), "probabilities"
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.03)])
@pytest.mark.parametrize("aggregation", ["auto", "mean_cosine"])
def test_it_agrees_with_the_card(prototype, bert, sentences, precision, tolerance, aggregation):
    texts = [*sentences, "ord " * 200]
    expected = plain.probabilities(
        bert, plain.stored_prototypes(prototype), texts, mean_cosine=aggregation == "mean_cosine"
    )
    ours = probabilities(prototype, texts, precision=precision, aggregation=aggregation)
    np.testing.assert_allclose(ours, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("saved", "temperature"),
    [
        ({"prefix": "model.encoder."}, 10),
        ({"prefix": ""}, 10),
        ({"prefix": "encoder.", "extra": {"temperature": torch.tensor(4.0)}}, 4),
        ({"extra": {"head.log_temperature": torch.tensor([math.log(25)])}}, 25),
        ({"prototypes": PROTOTYPES.transpose(0, 1)}, 10),
    ],
)
def test_tensors_are_found_whatever_they_are_called(tmp_path, bert, sentences, saved, temperature):
    folder = tiny_models.save_prototype(tmp_path, bert, **{"prototypes": PROTOTYPES} | saved)
    expected = plain.probabilities(bert, PROTOTYPES, sentences[:4], temperature)
    np.testing.assert_allclose(probabilities(folder, sentences[:4]), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["class_weights", "loss_fn.weight", "criterion.weight", "label_counts", "global_step"])
def test_a_tensor_that_only_training_reads_is_passed_over(tmp_path, bert, sentences, name):
    folder = tiny_models.save_prototype(tmp_path, bert, PROTOTYPES, extra={name: torch.rand(6)})
    expected = plain.probabilities(bert, PROTOTYPES, sentences[:4])
    np.testing.assert_allclose(probabilities(folder, sentences[:4]), expected, atol=1e-4)


def test_a_tensor_that_nothing_uses_is_an_error(tmp_path, bert):
    with pytest.raises(ModelError, match=r"unused weights \(projection.weight\)"):
        cefrflow.load(
            "prototype", tiny_models.save_prototype(tmp_path, bert, extra={"projection.weight": torch.ones(4, 4)})
        )


@pytest.mark.parametrize("order", FLAT)
def test_an_order_that_cannot_be_told_is_refused_until_a_setting_says(tmp_path, bert, sentences, order):
    folder = tiny_models.save_prototype(tmp_path, bert, FLAT[order](PROTOTYPES))
    with pytest.raises(ModelError, match="prototype_order"):
        cefrflow.load("prototype", folder)
    expected = plain.probabilities(bert, PROTOTYPES, sentences[:4])
    np.testing.assert_allclose(probabilities(folder, sentences[:4], prototype_order=order), expected, atol=1e-4)


@pytest.mark.downloads
def test_a_real_model_s_flat_prototypes_are_read_in_the_order_that_ranks_sentences(tmp_path):
    base = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    rows = samples.read("swedish")
    trained = train(
        "prototype",
        [write(tmp_path / "a.csv", rows[::2])],
        tmp_path / "trained",
        Options(base=base, frozen=True, recipe="published"),
    ).folder
    cube = plain.stored_prototypes(trained, "prototypes")
    temperature = json.loads((trained / "config.json").read_text())["temperature"]
    texts = [row["text"] for row in rows[1::8]]
    expected = plain.probabilities(base, cube, texts, temperature)
    np.testing.assert_allclose(probabilities(trained, texts, precision="bf16"), expected, atol=0.03, rtol=0)
    for order, flatten in FLAT.items():
        folder = tiny_models.save_prototype(tmp_path / order, base, flatten(cube), temperature=temperature)
        np.testing.assert_allclose(probabilities(folder, texts), expected, atol=1e-4, rtol=0)


def test_the_columns_follow_from_the_probabilities():
    logits = np.log([[0.02, 0.05, 0.6, 0.28, 0.04, 0.01], [0.4, 0.3, 0.1, 0.11, 0.05, 0.04]]).astype(np.float32)
    columns = {name: column.to_pylist() for name, column in Prototype().results(logits, [9, 9], [[], []]).items()}
    assert (columns["level"], columns["level_low"], columns["level_high"]) == (["B1", "A1"], ["A2", "A1"], ["B2", "B2"])
    assert columns["confidence"] == pytest.approx([0.6, 0.4])
    assert columns["expected_level"] == pytest.approx([3.3, 2.23])
    assert (columns["needs_review"], columns["calibrated"]) == ([False, True], [False, False])


@given(st.lists(st.floats(-20, 20), min_size=6, max_size=6))
def test_the_range_is_the_narrowest_run_that_holds_the_level_and_90_percent(logits):
    grades = LEVEL_SCALE.grades(np.array([logits]), None)
    shares, (low,), (high,), (top,) = grades.probabilities, grades.low, grades.high, grades.top
    assert low <= top <= high
    assert shares[0, low : high + 1].sum() >= 0.9 - 1e-9
    narrower = [(start, start + high - low) for start in range(len(LEVELS)) if start <= top < start + high - low]
    assert all(shares[0, start:end].sum() < 0.9 + 1e-9 for start, end in narrower)


def test_texts_that_cannot_be_graded_keep_their_place(prototype):
    texts = ["Hej", None, "Jag har bott i Sverige i ett år och trivs ganska bra.", " \n", "x" * 100_001]
    rows = cefrflow.load("prototype", prototype).annotate(texts).to_pylist()
    assert [row["flags"] for row in rows] == [["too_short"], ["empty"], [], ["empty"], ["too_long"]]
    assert [row["level"] is None for row in rows] == [False, True, False, True, True]
    assert rows[0]["needs_review"]
