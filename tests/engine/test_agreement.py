"""The engine against plain one-at-a-time fp32 Transformers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel

import cefrflow
from cefrflow import samples
from cefrflow.engine import architectures
from support import plain, tiny_models
from support.tiny_models import DECODER_SHAPE, SHAPE, WINDOW

OTHER_ARCHITECTURES = {
    "albert": SHAPE | {"embedding_size": 32},
    "bloom": {"vocab_size": 700, "hidden_size": 64, "n_layer": 4, "n_head": 4},
    "deberta-v2": SHAPE,
    "modernbert": SHAPE | {"local_attention": 8},
    "mpnet": SHAPE | {"pad_token_id": 1},
    "t5": {"vocab_size": 700, "d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 4, "num_heads": 4},
}
PACKED = (
    dict.fromkeys(architectures.PACKED_ENCODERS, SHAPE)
    | dict.fromkeys(architectures.PACKED_DECODERS, DECODER_SHAPE)
    | {
        "distilbert": {"vocab_size": 700, "dim": 64, "n_layers": 4, "n_heads": 4, "hidden_dim": 128},
        "gpt2": {"vocab_size": 700, "n_embd": 64, "n_layer": 4, "n_head": 4},
        "mistral": DECODER_SHAPE | {"sliding_window": WINDOW},
        "qwen2": DECODER_SHAPE | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 2},
    }
)


def vectors(folder, texts, **settings):
    return plain.matrix(cefrflow.load("vectors", folder, **settings).annotate(texts))


def assert_agree(ours, theirs, precision):
    if precision == "fp32":
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)
    else:
        assert plain.cosines(ours, theirs).min() >= 0.999


@pytest.mark.parametrize("model_type", sorted(PACKED | OTHER_ARCHITECTURES))
@pytest.mark.slow
def test_every_architecture_agrees_at_its_last_and_an_inner_layer(tmp_path, sentences, model_type, caplog):
    folder = tiny_models.save_model(tmp_path, model_type, **(PACKED | OTHER_ARCHITECTURES)[model_type])
    for layer in (-1, 2):
        expected = plain.vectors(folder, sentences, layer)
        for precision in ("fp32", "bf16"):
            assert_agree(vectors(folder, sentences, layer=layer, precision=precision), expected, precision)
    assert "Going on without" not in caplog.text


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("layer", [0, 1, 3, 4, -2])
@pytest.mark.slow
def test_a_layer_is_that_entry_of_hidden_states(gemma, sentences, layer, precision):
    """The last entry is after the final norm, and no other is."""
    ours = vectors(gemma, sentences, layer=layer, precision=precision)
    assert_agree(ours, plain.vectors(gemma, sentences, layer), precision)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_long_texts_with_a_shared_beginning_agree_past_the_sliding_window(gemma, essays, precision):
    opening = " ".join(essays[0][:2])
    texts = [f"{opening} {essay}" for essay in essays[0][2:5]] + ["Hi.", opening]
    table = cefrflow.load("vectors", gemma, precision=precision).annotate(texts)
    assert max(table["tokens"].to_pylist()) > 20 * WINDOW
    assert_agree(plain.matrix(table), plain.vectors(gemma, texts), precision)


@pytest.mark.parametrize("change", [{"attn_logit_softcapping": None}, {"sliding_window": 4096}])
def test_the_test_model_would_show_a_dropped_cap_or_window(gemma, essays, tmp_path, change):
    """Agreement proves nothing if the cap has no effect on a tiny model."""
    config = AutoConfig.from_pretrained(gemma, **change)
    AutoModel.from_pretrained(gemma, config=config).save_pretrained(tmp_path)
    plain.AutoTokenizer.from_pretrained(gemma).save_pretrained(tmp_path)
    assert np.abs(vectors(gemma, essays[0], precision="fp32") - plain.vectors(tmp_path, essays[0])).max() > 0.01


def test_a_short_text_beside_a_long_one_is_neither_nan_nor_zero(gemma):
    texts = ["Hi.", " ".join(["word"] * 40)]
    table = cefrflow.load("vectors", gemma, precision="fp32").annotate(texts)
    assert table["flags"].to_pylist() == [[], []]
    assert_agree(plain.matrix(table), plain.vectors(gemma, texts), "fp32")


@pytest.fixture(scope="module", params=["gemma", "bert"])
def model_and_answers(request, sentences):
    folder = request.getfixturevalue(request.param)
    return cefrflow.load("vectors", folder, precision="fp32"), plain.vectors(folder, sentences)


@given(data=st.data(), budget=st.integers(1, 400))
def test_a_result_does_not_depend_on_what_else_is_in_the_batch(model_and_answers, sentences, data, budget):
    """No pad token is pooled, and learned positions restart for each text."""
    model, expected = model_and_answers
    rows = data.draw(st.lists(st.integers(0, len(sentences) - 1), min_size=1, max_size=12))
    model.engine.batch_tokens = budget
    assert_agree(plain.matrix(model.annotate([sentences[row] for row in rows])), expected[rows], "fp32")


@pytest.mark.downloads
@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", -1),
        ("google-bert/bert-base-multilingual-cased", -2),
        ("sentence-transformers/all-MiniLM-L6-v2", -1),
    ],
)
def test_real_models_agree(name, layer, sentences):
    texts = [*sentences[::3], samples.read("ielts")[0]["text"]]
    expected = plain.vectors(name, texts, layer)
    for precision in ("fp32", "bf16", "int8"):
        assert_agree(vectors(name, texts, layer=layer, precision=precision), expected, precision)
