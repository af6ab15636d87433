import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cefrflow
from cefrflow import samples
from cefrflow.annotators.band.settings import Band
from cefrflow.annotators.features.settings import Features
from cefrflow.annotators.vectors.settings import Vectors
from cefrflow.engine import cpu, int8, int8_fit
from cefrflow.engine.fused import Fused
from cefrflow.engine.products import Matrix
from cefrflow.training.options import Options
from cefrflow.training.train import train
from support import ROOT, plain, tiny_models

pytestmark = pytest.mark.skipif(not cpu.HAS_ONEDNN, reason="needs an x86 CPU with AVX2")
CORPUS = ROOT.parent / "shared/corpora/sv-unlabelled.jsonl"


@pytest.fixture
def lenient(monkeypatch):
    """A tiny random model may err more than a trained one, and would not pass."""
    for kind in (Band, Features, Vectors):
        monkeypatch.setattr(kind, "worst_to_usual", 0)


def in_int8(kind, folder, **settings):
    model = cefrflow.load(kind, folder, precision="int8", device="cpu", **settings)
    assert str(model.hardware) == "cpu in int8"
    return model


def raw(model, texts):
    return model.score_in_order(texts, None, lambda _count: None).raw


def product_error(width=64, loudness=100.0, seed=0):
    """With channels of very unequal size and centre, and one token far outside what the statistics saw."""
    torch.manual_seed(seed)
    matrix, spread = Matrix(torch.randn(48, width), torch.randn(48)), loudness ** torch.rand(width).pow(8)
    states = spread * torch.randn(64, width) + 5 * torch.randn(width)
    product = int8.Int8Product(matrix, torch.stack([states.mean(0), states.std(0)]), consumes=False)
    states[0] *= 1000
    return float(((product(states) - matrix(states)).norm(dim=1) / matrix(states).norm(dim=1)).max())


@given(st.sampled_from([24, 64, 96]), st.floats(1, 100), st.integers(0, 99))
def test_a_product_is_near_the_exact_one_for_every_token(width, loudness, seed):
    assert product_error(width, loudness, seed) < 0.03


@pytest.mark.slow
def test_a_product_does_not_saturate_on_a_cpu_without_vnni():
    script = (
        f"import runpy; own = runpy.run_path({__file__!r}); print(own['int8'].pairs_saturate(), own['product_error']())"
    )
    held = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": str(ROOT / "tests")}
    saturates, error = subprocess.check_output([sys.executable, "-c", script], env=held, text=True).split()
    assert (saturates, float(error) < 0.03) == ("True", True)


@pytest.mark.parametrize("name", ["bert", "qwen"])
@pytest.mark.slow
def test_vectors_agree_and_do_not_depend_on_the_job(lenient, request, sentences, essays, name, monkeypatch):
    monkeypatch.setattr(cpu, "MOST_REUSED_BYTES", 100_000)  # as for a wide model, whose MLP takes a batch in parts
    folder, texts = request.getfixturevalue(name), [*sentences, *essays[0][:2]]
    model = in_int8("vectors", folder)
    together = raw(model, texts)
    assert plain.cosines(together, plain.vectors(folder, texts)).min() >= 0.999
    np.testing.assert_array_equal(raw(in_int8("vectors", folder), texts), together)
    assert plain.cosines(np.concatenate([raw(model, [text]) for text in texts]), together).min() >= 0.9999


@pytest.mark.parametrize("kind", ["prototype", "band"])
def test_close_calls_are_redone_in_floating_point(lenient, request, kind, sentences):
    folder = request.getfixturevalue(kind)
    model, exact = in_int8(kind, folder), raw(cefrflow.load(kind, folder, precision="fp32"), sentences)
    assert 0 < model.rounding < 0.1
    model.rounding = 0
    rough = raw(model, sentences)
    margins = model.annotator.margins(rough)
    model.rounding = float(np.median(margins))
    ours = raw(model, [*sentences, ""])
    assert np.abs(rough - exact).max() > 1e-3
    np.testing.assert_allclose(ours[:-1], np.where(margins[:, None] < model.rounding, exact, rough), atol=1e-4)
    assert np.isnan(ours[-1]).all()


@pytest.mark.slow
def test_features_runs_its_encoder_in_int8(lenient, bert, tmp_path):
    folder = train("features", [samples.path("german")], tmp_path / "model", Options(base=str(bert))).folder
    texts, model = [row["text"] for row in samples.read("german")], in_int8("features", folder)
    errors = model.annotator.errors(raw(model, texts), raw(cefrflow.load("features", folder, precision="fp32"), texts))
    assert 0 < errors.max() <= 0.03


def test_a_model_that_int8_cannot_hold_runs_in_floating_point(bert, tmp_path, sentences, caplog):
    steep = tiny_models.save_prototype(tmp_path / "steep", bert, temperature=300.0)
    for _ in range(2):
        model = cefrflow.load("prototype", steep, precision="int8")
        assert "int8" not in str(model.hardware)
    assert caplog.text.count("Going on without int8: its results may err") == 2


def test_a_wrong_kernel_is_noticed_at_each_load(bert, monkeypatch, caplog):
    in_int8("vectors", bert)
    product = int8._product
    monkeypatch.setattr(int8, "_product", lambda rows, *rest: product(rows, *rest) * (1.1 if len(rows) > 500 else 1))
    assert "int8" not in str(cefrflow.load("vectors", bert, precision="int8").hardware)
    assert "differ from plain Transformers" in caplog.text


def test_a_model_is_measured_once_and_another_head_or_a_damaged_cache_again(
    bert, prototype, tmp_path, monkeypatch, model_copies
):
    measured, statistics = [], Fused.statistics
    monkeypatch.setattr(Fused, "statistics", lambda *arguments: measured.append(1) or statistics(*arguments))
    for folder in (prototype, prototype, tiny_models.save_prototype(tmp_path / "other", bert, temperature=9.0)):
        in_int8("prototype", folder)
    assert len(measured) == 2
    for file in model_copies.glob("cefrflow/int8/*"):
        file.write_bytes(b"damaged")
    in_int8("prototype", prototype)
    assert len(measured) == 3


def test_auto_takes_int8_only_for_a_model_that_gains_and_fits(bert, monkeypatch):
    def chosen():
        return str(cefrflow.load("vectors", bert, device="cpu").hardware)

    monkeypatch.setattr(cpu, "has_tiles", lambda: False)
    assert "int8" not in chosen()
    for name in ("_BEATS_FP32_FROM", "_BEATS_BF16_FROM"):
        monkeypatch.setattr(int8_fit, name, tiny_models.WIDTH)
    assert "int8" in chosen()
    monkeypatch.setattr(cpu, "free_bytes", lambda: 5 * plain.AutoModel.from_pretrained(bert).num_parameters())
    assert "int8" not in chosen()


@pytest.mark.downloads
@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpora")
def test_a_trained_grader_keeps_the_tolerances_on_real_text(tmp_path):
    options = Options(base="google-bert/bert-base-multilingual-cased", frozen=True, layer=6)
    folder = train("prototype", [CORPUS.with_name("sv-sentences.jsonl")], tmp_path / "model", options).folder
    texts = [json.loads(line)["text"] for line in CORPUS.read_text(encoding="utf-8").splitlines()[::4]]
    model = cefrflow.load("prototype", folder, precision="int8", device="cpu")
    ours, exact = raw(model, texts), raw(cefrflow.load("prototype", folder, precision="fp32"), texts)
    assert model.annotator.errors(ours, exact).max() <= 0.03
    assert np.mean(ours.argmax(axis=1) != exact.argmax(axis=1)) <= 0.003
