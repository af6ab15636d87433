import shutil

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

import cefrflow
from cefrflow.annotators.band.settings import Band
from cefrflow.engine.lora import merge_adapter
from cefrflow.errors import ModelError
from support import plain, tiny_models


def graded(folder, essays, **settings):
    table = cefrflow.load("band", folder, **settings).annotate(*essays)
    return np.array([table["mu"].to_pylist(), table["sigma"].to_pylist()])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
@pytest.mark.slow
def test_it_agrees_with_the_card_alone_and_in_a_batch(band, qwen, essays, precision, tolerance):
    """The pooled token is each essay's own last one, though its id is the pad id."""
    texts, questions = [*essays[0], "Short.", "essay " * 900], [*essays[1], "", "Why?"]
    expected = plain.mu_and_sigma(band, qwen, texts, questions)
    for batch_tokens in (None, 1):
        ours = graded(band, (texts, questions), precision=precision, batch_tokens=batch_tokens)
        np.testing.assert_allclose(ours, expected, atol=tolerance, rtol=0)


@pytest.mark.downloads
def test_a_real_base_with_an_adapter_agrees(tmp_path, essays):
    base = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder, few = tiny_models.save_band(tmp_path, base), (essays[0][:3], essays[1][:3])
    expected = plain.mu_and_sigma(folder, base, *few)
    np.testing.assert_allclose(graded(folder, few, precision="fp32"), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(graded(folder, few, precision="bf16")[0], expected[0], atol=0.05, rtol=0)


def test_the_adapter_is_merged_and_changes_the_result(band, qwen, essays):
    model = cefrflow.load("band", band)
    assert not any("lora" in name for name, _ in model.engine.backbone.model.named_parameters())
    without = plain.mu_and_sigma(band, qwen, *essays, with_adapter=False)
    assert np.abs(graded(band, essays) - without).max() > 0.1


def test_the_adapter_s_own_scaling_is_followed(tmp_path, qwen, essays):
    folder = tiny_models.save_band(tmp_path, qwen, use_rslora=True, alpha_pattern={"q_proj": 4})
    np.testing.assert_allclose(
        graded(folder, essays, precision="fp32"), plain.mu_and_sigma(folder, qwen, *essays), atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda tensors: {
                key.replace("model.layers", "model.model.layers"): value for key, value in tensors.items()
            },
            "unused",
        ),
        (lambda tensors: dict(list(tensors.items())[1:]), "missing"),
        (lambda tensors: {key: torch.zeros(2, 2) for key in tensors}, "misshapen"),
    ],
)
def test_an_adapter_that_would_not_load_whole_is_refused(band, tmp_path, change, said):
    file = shutil.copytree(band, tmp_path / "copy") / "adapter_model.safetensors"
    save_file(change(load_file(file)), file)
    with pytest.raises(ModelError, match=f"{said} weights"):
        cefrflow.load("band", file.parent)


@pytest.mark.parametrize(
    ("mu", "band", "level"),
    [
        (-1, 0, None),
        (3.74, 3.5, None),
        (3.75, 4, "B1"),
        (5.24, 5, "B1"),
        (5.25, 5.5, "B2"),
        (6.25, 6.5, "B2"),
        (6.75, 7, "C1"),
        (8.2, 8, "C1"),
        (8.25, 8.5, "C2"),
        (11, 9, "C2"),
    ],
)
def test_bands_round_to_halves_with_ties_up(mu, band, level):
    columns = Band().results(np.array([[mu, 0.5]], np.float32), [99], [[]])
    assert (columns["band"][0].as_py(), columns["level"][0].as_py()) == (band, level)


def test_the_range_is_1_645_sigmas_and_doubtful_grades_need_review():
    raw = np.array([[6.5, 0.5], [6.5, 1.2], [4.4, 0.3], [8.9, 0.3]], np.float32)
    columns = {name: column.to_pylist() for name, column in Band().results(raw, [99] * 4, [[]] * 4).items()}
    assert list(zip(columns["band_low"], columns["band_high"], strict=True)) == [
        (5.5, 7.5),
        (4.5, 8.5),
        (4, 5),
        (8.5, 9),
    ]
    assert columns["needs_review"] == [False, True, True, True]


def test_merging_in_bf16_keeps_an_adapter_whose_changes_are_smaller_than_a_step():
    layers = torch.nn.Sequential(torch.nn.Linear(256, 256, bias=False, dtype=torch.bfloat16))
    adapted = get_peft_model(layers, LoraConfig(r=1, lora_alpha=1, target_modules=["0"]))
    for name, parameter in adapted.named_parameters():
        parameter.data.fill_(0.03 if "lora" in name else 1)
    merge_adapter(adapted)
    assert (type(layers[0]), layers[0].weight.dtype) == (torch.nn.Linear, torch.bfloat16)
    assert layers[0].weight.double().mean().item() - 1 == pytest.approx(0.03**2, rel=0.02)
