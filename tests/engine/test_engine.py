"""Batching, memory, precision and the check at load."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import cefrflow
from cefrflow.engine import attention, cpu, fused, hardware
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import in_batches, pack
from cefrflow.engine.products import Matrix
from cefrflow.errors import ModelError, TransientError
from support import plain, tiny_models

token_lists = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=20).map(sorted)


def altered(model, tmp_path, change):
    copy = shutil.copytree(model, tmp_path / "altered")
    tensors = load_file(copy / "model.safetensors")
    change(tensors)
    save_file(tensors, copy / "model.safetensors")
    return copy


@given(token_lists)
def test_a_pack_holds_each_distinct_prefix_once_and_every_text_whole(texts):
    row = pack(texts, share_prefixes=True)
    assert len(row.tokens) == len({tuple(text[: end + 1]) for text in texts for end in range(len(text))})
    for text, start in zip(texts, row.starts, strict=True):
        path = row.paths[start : start + len(text)]
        assert (row.tokens[path].tolist(), row.positions[path].tolist()) == (text, list(range(len(text))))


@given(token_lists, st.integers(1, 30), st.booleans())
def test_a_batch_is_as_full_as_its_budget_allows(texts, budget, share):
    end = len(next(in_batches(texts, range(len(texts)), budget, share_prefixes=share)))
    assert end == 1 or len(pack(texts[:end], share_prefixes=share).tokens) <= budget
    assert end == len(texts) or len(pack(texts[: end + 1], share_prefixes=share).tokens) > budget


def watch_products(monkeypatch, watch):
    """`watch` is given each fused product's input and output, and returns its output."""
    product = Matrix.__call__
    monkeypatch.setattr(Matrix, "__call__", lambda matrix, states: watch(states, product(matrix, states)))


def test_only_the_needed_blocks_run(gemma, monkeypatch):
    model, ran = cefrflow.load("vectors", gemma, layer=1), []
    watch_products(monkeypatch, lambda _states, output: ran.append(1) or output)
    model.annotate(["Hello there."])
    assert (len(ran), len(model.engine.backbone.model.layers)) == (4, 2)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_out_of_memory_shrinks_the_batch_and_goes_on(gemma, sentences, error, monkeypatch):
    model = cefrflow.load("vectors", gemma, precision="fp32")
    room = 150

    def small_device(states, output):
        if len(states) > room:
            raise error
        return output

    watch_products(monkeypatch, small_device)
    np.testing.assert_allclose(plain.matrix(model.annotate(sentences)), plain.vectors(gemma, sentences), atol=1e-4)
    assert model.engine.batch_tokens < 2 * room
    with pytest.raises(TransientError, match="lower max_tokens"):
        model.annotate(["word " * room])


@pytest.mark.parametrize("precision", ["auto", "fp32", "bf16"])
def test_a_fast_path_that_drops_the_soft_cap_is_refused_at_load(gemma, monkeypatch, precision):
    monkeypatch.setattr(attention, "_soft_capped", lambda *arguments: attention._attended(*arguments[:-1]))
    monkeypatch.setattr(fused.Fused, "with_gpu_attention", lambda runner: runner)
    with pytest.raises(ModelError, match="differ from plain Transformers"):
        cefrflow.load("vectors", gemma, precision=precision)


@pytest.mark.parametrize("window", [16, 4096])
def test_a_fast_path_that_drops_the_window_is_refused_however_wide_that_is(tmp_path, monkeypatch, window):
    folder = tiny_models.save_model(tmp_path, "mistral", **tiny_models.DECODER_SHAPE, sliding_window=window)
    assert cefrflow.load("vectors", folder, precision="fp32").engine.config.sliding_window == window
    mask = attention._Rectangle.mask
    monkeypatch.setattr(attention._Rectangle, "mask", lambda rectangle, _window: mask(rectangle, None))
    with pytest.raises(ModelError, match="differ from plain Transformers"):
        cefrflow.load("vectors", folder, precision="fp32")


def test_fused_blocks_that_disagree_give_way_to_transformers_own(bert, sentences, monkeypatch, caplog):
    watch_products(monkeypatch, lambda _states, output: 1.1 * output)
    model = cefrflow.load("vectors", bert, precision="fp32")
    np.testing.assert_allclose(plain.matrix(model.annotate(sentences)), plain.vectors(bert, sentences), atol=1e-4)
    assert "without fused blocks" in caplog.text


def test_streams_give_the_same_results_and_leave_torch_s_threads_as_they_were(gemma, sentences):
    model, before = (
        cefrflow.load("vectors", gemma, precision="fp32", batch_tokens=100, device="cpu"),
        torch.get_num_threads(),
    )
    torch.set_num_threads(3)
    try:
        assert model.engine._streams(model.engine.runner, 1000) == (3, 50)
        np.testing.assert_allclose(plain.matrix(model.annotate(sentences)), plain.vectors(gemma, sentences), atol=1e-4)
        next(iter(model.score(sentences)))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_head_too_steep_for_bf16_runs_in_fp32_unless_bf16_was_asked_for(band, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_has_bf16", lambda _device: True)
    assert cefrflow.load("band", band).engine.hardware.dtype == torch.bfloat16
    steep = shutil.copytree(band, tmp_path / "steep")
    head = dict(np.load(band / "head_np.npz"))
    np.savez(steep / "head_np.npz", **head | {"3_weight": 200 * head["3_weight"]})
    assert cefrflow.load("band", steep).engine.hardware.dtype == torch.float32
    with pytest.raises(ModelError, match="Set precision to fp32"):
        cefrflow.load("band", steep, precision="bf16")


def test_values_past_the_fp16_range_come_out_whole(gemma, sentences, tmp_path):
    loud = altered(
        gemma, tmp_path, lambda tensors: tensors["model.layers.0.post_feedforward_layernorm.weight"].mul_(1e7)
    )
    expected = plain.vectors(loud, sentences, layer=2)
    table = cefrflow.load("vectors", loud, layer=2, precision="bf16").annotate(sentences)
    assert np.abs(plain.matrix(table)).max() > 65504
    assert plain.cosines(plain.matrix(table), expected).min() >= 0.999
    assert not any(table["flags"].to_pylist())


def test_a_row_that_overflows_in_bf16_is_redone_in_fp32(gemma, sentences, monkeypatch):
    model = cefrflow.load("vectors", gemma, precision="bf16")
    watch_products(monkeypatch, lambda _states, output: output / 0)
    table = model.annotate(sentences[:5])
    assert not any(table["flags"].to_pylist())
    assert plain.cosines(plain.matrix(table), plain.vectors(gemma, sentences[:5])).min() >= 0.999


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_one_text_s_nan_is_flagged_and_reaches_no_other(gemma, sentences, tmp_path, precision):
    """ "$" sorts first, so it is the text that computes the BOS which all the others share."""
    dollar = plain.AutoTokenizer.from_pretrained(gemma).convert_tokens_to_ids("$")
    broken = altered(gemma, tmp_path, lambda tensors: tensors["model.embed_tokens.weight"][dollar].fill_(torch.inf))
    table = cefrflow.load("vectors", broken, precision=precision).annotate(["$", *sentences])
    assert table["flags"].to_pylist() == [["sanitized"], *[[]] * len(sentences)]
    assert not plain.matrix(table)[0].any()
    assert plain.cosines(plain.matrix(table)[1:], plain.vectors(gemma, sentences)).min() >= 0.999


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda tensors: tensors.pop("model.layers.3.mlp.up_proj.weight"), "missing weights .*up_proj"),
        (lambda tensors: tensors.update({"model.layers.9.gate": torch.ones(2)}), "unused weights .*gate"),
        (lambda tensors: tensors.update({"model.norm.weight": torch.ones(2)}), "misshapen weights .*norm"),
        (lambda tensors: tensors["model.norm.weight"].fill_(torch.nan), "not finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused(gemma, tmp_path, change, said):
    with pytest.raises(ModelError, match=said):
        cefrflow.load("vectors", altered(gemma, tmp_path, change))


def test_a_model_too_large_is_refused_before_its_weights_are_downloaded(hub, gemma, monkeypatch):
    hub.add("lab/large", gemma, kind="models")
    monkeypatch.setattr(cpu, "free_bytes", lambda: 1000)
    with pytest.raises(ModelError, match=r"needs .* GB .* smaller model"):
        cefrflow.load("vectors", "lab/large", device="cpu")
    assert not any(path.endswith("safetensors") for _, path in hub.requests)


@pytest.mark.parametrize(("capable", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bf16_only_if_it_has_the_instructions(monkeypatch, capable, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: capable)
    monkeypatch.setattr(cpu, "_VECTORS", "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert Hardware.choose("cpu").dtype == dtype


def test_equal_texts_are_computed_once_and_the_last_mlp_serves_last_tokens_only(band, bert, monkeypatch):
    tokens = []
    monkeypatch.setattr(fused, "_ROW_STEP", 1)
    watch_products(monkeypatch, lambda states, output: tokens.append(len(states)) or output)
    for kind, folder, expected in (("band", band, 2), ("vectors", bert, 6)):
        rows = cefrflow.load(kind, folder).annotate(["a", "I", "a"]).to_pylist()
        assert (tokens[-1], rows[0]) == (expected, rows[2])
        assert rows[0] != rows[1]


def test_threads_can_share_one_model(band, sentences):
    model = cefrflow.load("band", band, precision="fp32")
    with ThreadPoolExecutor(4) as threads:
        together = [table["mu"][0].as_py() for table in threads.map(model.annotate, ([text] for text in sentences))]
    np.testing.assert_allclose(together, model.annotate(sentences)["mu"], atol=1e-4)
