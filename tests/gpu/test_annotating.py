import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel

import cefrflow
from cefrflow.engine import hardware
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.hub.checkpoints import Checkpoint
from support import ROOT, plain, tiny_models


@pytest.fixture(scope="module")
def texts(sentences, essays):
    opening = " ".join(essays[0][:2])
    return [*sentences, opening, *(f"{opening} {essay}" for essay in essays[0][2:4])]


@pytest.mark.parametrize(
    ("name", "runner"), [("bert", "flash attention"), ("qwen", "flash attention"), ("gemma", "FlexAttention")]
)
@pytest.mark.slow
def test_each_model_gets_its_kernel_and_agrees(gpu, request, texts, name, runner):
    folder = request.getfixturevalue(name)
    model = cefrflow.load("vectors", folder, max_tokens=1000)
    assert (model.engine.runner.name, str(model.hardware)) == (runner, "cuda in bf16")
    assert {parameter.device.type for parameter in model.engine.backbone.model.parameters()} == {"cuda"}
    assert model.engine.batch_tokens > 2048
    expected = plain.vectors(folder, texts, max_tokens=1000)
    for model.engine.batch_tokens in (4096, 300):
        assert plain.cosines(plain.matrix(model.annotate(texts)), expected).min() >= 0.999
    assert model.engine.runner.name == runner


def test_several_layers_are_pooled_in_one_pass(gpu, bert, texts):
    engine = Engine(Recipe(checkpoint=Checkpoint(str(bert)), layer=4, earlier=[2, 3]), Hardware.choose())
    pooled = engine.pool(engine.tokenizer.encode(texts)[0])
    for layer, own in zip((2, 3, 4), np.hsplit(pooled, 3), strict=True):
        assert plain.cosines(own, plain.vectors(bert, texts, layer)).min() >= 0.999
    assert engine.hardware.is_gpu


def test_flash_attention_keeps_to_a_window(gpu, tmp_path, texts):
    folder = tiny_models.save_model(tmp_path, "mistral", **tiny_models.DECODER_SHAPE, sliding_window=3)
    model = cefrflow.load("vectors", folder)
    assert plain.cosines(plain.matrix(model.annotate(texts)), plain.vectors(folder, texts)).min() >= 0.999
    assert model.engine.runner.name == "flash attention"


def test_the_graders_agree(gpu, prototype, bert, band, qwen, sentences, essays):
    levels = plain.matrix(cefrflow.load("prototype", prototype).annotate(sentences), "probabilities")
    expected = plain.probabilities(bert, plain.stored_prototypes(prototype), sentences)
    np.testing.assert_allclose(levels, expected, atol=0.03)
    mu = cefrflow.load("band", band, precision="bf16").annotate(*essays)["mu"]
    np.testing.assert_allclose(mu, plain.mu_and_sigma(band, qwen, *essays)[0], atol=0.05)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return tiny_models.save_classifier(tmp_path_factory.mktemp("classifier"), "xlm-roberta", **tiny_models.SHAPE)


def test_a_classifier_agrees(classifier, gpu, sentences):
    model = cefrflow.load("classifier", classifier)
    levels = plain.matrix(model.annotate(sentences), "probabilities")
    np.testing.assert_allclose(levels, plain.classified(classifier, sentences), atol=0.03)
    assert model.engine.runner.name == "flash attention"


def test_a_gpu_without_bf16_gives_right_results(gpu, gemma, sentences, monkeypatch):
    monkeypatch.setattr(hardware, "_has_bf16", lambda _device: False)
    table = cefrflow.load("vectors", gemma).annotate(sentences)
    np.testing.assert_allclose(plain.matrix(table), plain.vectors(gemma, sentences), atol=1e-4)


def test_fp32_runs_on_bf16_weights_where_wider_ones_would_not_fit(gpu, qwen, essays, tmp_path, monkeypatch):
    base = AutoModel.from_pretrained(qwen, dtype=torch.bfloat16)
    base.save_pretrained(tmp_path / "base")
    plain.AutoTokenizer.from_pretrained(qwen).save_pretrained(tmp_path / "base")
    band = tiny_models.save_band(tmp_path / "band", tmp_path / "base")
    monkeypatch.setattr(Hardware, "free_bytes", lambda _self: 3 * base.num_parameters())
    model = cefrflow.load("band", band, precision="fp32")
    assert model.engine.backbone.model.get_input_embeddings().weight.dtype == torch.bfloat16
    expected = plain.mu_and_sigma(band, tmp_path / "base", *essays)[0]
    np.testing.assert_allclose(model.annotate(*essays)["mu"], expected, atol=1e-3)


def test_int8_gives_way_on_a_gpu(gpu, bert, caplog):
    assert str(cefrflow.load("vectors", bert, precision="int8").hardware) == "cuda in bf16"
    assert "without int8" in caplog.text


@pytest.mark.parametrize("name", ["bert", "gemma"])
def test_compiled_kernels_agree_in_bf16(real_gpu, request, sentences, name):
    folder = request.getfixturevalue(name)
    model = cefrflow.load("vectors", folder, compile="always", batch_tokens=200)
    assert plain.cosines(plain.matrix(model.annotate(sentences)), plain.vectors(folder, sentences)).min() >= 0.999
    assert model.engine.runner.name == "compiled blocks"


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "gigabytes"), [("vectors", 8), ("band", 24)])
def test_the_true_sizes_run_within_their_memory(real_gpu, kind, gigabytes):
    if torch.cuda.mem_get_info()[0] < gigabytes * 1e9:
        pytest.skip(f"needs {gigabytes} GB free")
    command = [sys.executable, ROOT / "benchmarks/memory.py", kind, "--limit", str(gigabytes)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(said.split("Peak: ")[1].split()[0]) <= gigabytes
