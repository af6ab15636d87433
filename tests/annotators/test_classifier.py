"""Against Transformers' own classifiers."""

import json

import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import cefrflow
from cefrflow import samples
from cefrflow.errors import ModelError
from cefrflow.grading.levels import LEVELS
from support import plain, tiny_models
from support.project import Project, command
from support.reviewing import review

ENCODER, DECODER = tiny_models.SHAPE, tiny_models.DECODER_SHAPE
MODERN = ENCODER | {"bos_token_id": 1, "eos_token_id": 2, "cls_token_id": 1, "sep_token_id": 2, "local_attention": 8}


@pytest.mark.parametrize(
    ("family", "shape", "runner"),
    [
        ("bert", ENCODER, "fused blocks"),
        ("xlm-roberta", ENCODER, "fused blocks"),
        ("distilbert", ENCODER, "fused blocks"),
        ("electra", ENCODER, "fused blocks"),
        ("qwen3", DECODER, "fused blocks"),
        ("albert", ENCODER, "Transformers' blocks"),
        ("deberta-v2", ENCODER | {"pooler_hidden_size": 64}, "Transformers' blocks"),
        ("modernbert", MODERN | {"classifier_pooling": "mean"}, "Transformers' blocks"),
    ],
)
@pytest.mark.slow
def test_each_family_agrees_with_transformers(tmp_path, sentences, family, shape, runner):
    folder = tiny_models.save_classifier(tmp_path, family, **shape)
    expected = plain.classified(folder, sentences)
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 0.03)):
        model = cefrflow.load("classifier", folder, precision=precision)
        np.testing.assert_allclose(plain.matrix(model.annotate(sentences), "probabilities"), expected, atol=tolerance)
    assert model.engine.runner.name == runner


def test_labels_may_be_in_any_order_share_a_level_and_leave_levels_out(tmp_path, sentences):
    folder = tiny_models.save_classifier(tmp_path, "bert", ["b2", "A2+", "C1", "A2"], **ENCODER)
    b2, high_a2, c1, a2 = plain.classified(folder, sentences).T
    found = plain.matrix(cefrflow.load("classifier", folder, precision="fp32").annotate(sentences), "probabilities")
    np.testing.assert_allclose(found.T, [0 * a2, a2 + high_a2, 0 * a2, b2, c1, 0 * a2], atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"id2label": {str(place): f"LABEL_{place}" for place in range(6)}}, "not CEFR levels: LABEL_0"),
        ({"id2label": {"0": "A", "1": "B", "2": "C"}}, "not CEFR levels"),
        ({"problem_type": "regression"}, "no choice of one level"),
    ],
)
def test_a_model_whose_labels_are_not_levels_is_refused(tmp_path, changes, said):
    config = tiny_models.save_classifier(tmp_path, "bert", **ENCODER) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(ModelError, match=said):
        cefrflow.load("classifier", tmp_path)


def test_an_encoder_with_no_trained_head_is_refused(tmp_path):
    tiny_models.save_model(tmp_path, "bert", **ENCODER, id2label=dict(enumerate(LEVELS)))
    with pytest.raises(ModelError, match=r"missing weights \(classifier"):
        cefrflow.load("classifier", tmp_path)


@pytest.mark.slow
def test_it_is_calibrated_evaluated_and_reviewed_like_any_grader(tmp_path):
    folder, labelled = tiny_models.save_classifier(tmp_path / "model", "bert", **ENCODER), samples.path("swedish")
    command("calibrate", "classifier", labelled, "--model", folder)
    scores = json.loads(
        command("evaluate", "classifier", labelled, "--model", folder, "--json", "-o", tmp_path / "scores")
    )
    assert (scores["calibrated"], scores["overall"]["coverage"]["value"] >= 0.9) == (True, True)
    project = Project(tmp_path / "project", "classifier", folder)
    project.write("a.csv", ["Hej på dig."])
    project.run()
    review(project, "Hej på dig.", "A1")
    project.run()
    assert [(row["calibrated"], row["reviewed_label"]) for row in project.rows()] == [(True, "A1")]


@pytest.mark.downloads
def test_a_really_trained_head_agrees_with_the_default_settings(tmp_path):
    """A sentiment model stands in, with its two labels renamed."""
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    AutoModelForSequenceClassification.from_pretrained(name, id2label={0: "A1", 1: "A2"}).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    texts = [row["text"] for row in samples.read("english")]
    found = plain.matrix(cefrflow.load("classifier", tmp_path).annotate(texts), "probabilities")
    np.testing.assert_allclose(found[:, :2], plain.classified(tmp_path, texts), atol=0.03)
