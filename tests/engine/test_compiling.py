import os

import numpy as np
import pytest
import torch

import cefrflow
from cefrflow.engine import compiling
from cefrflow.engine.attention import plan_attention
from cefrflow.engine.gpu_attention import Flex
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import pack
from support import plain


@pytest.fixture
def backend(monkeypatch):
    """Puts a quick backend under the real tracer, and counts the graphs that reach it."""
    graphs, compile_ = [], torch.compile

    def use(change=lambda graph: graph):
        def quick(graph, _inputs):
            graphs.append(graph)
            return change(graph)

        monkeypatch.setattr(torch, "compile", lambda function, **options: compile_(function, backend=quick, **options))
        return graphs

    yield use
    torch.compiler.reset()


def agrees(model, folder, texts):
    return np.allclose(plain.matrix(model.annotate(texts)), plain.vectors(folder, texts), atol=1e-4)


@pytest.mark.slow
def test_real_kernels_agree_and_serve_every_batch(bert, sentences):
    model = cefrflow.load("vectors", bert, compile="always", batch_tokens=200, precision="fp32")
    assert agrees(model, bert, sentences)
    assert model.engine.runner.name == "compiled blocks"


@pytest.mark.slow
def test_blocks_and_batches_share_their_graphs_in_bf16(band, qwen, essays, backend):
    graphs = backend()
    model = cefrflow.load("band", band, compile="always", batch_tokens=1000, precision="bf16")
    model.annotate(*(part[:3] for part in essays))
    first = len(graphs)
    mu = model.annotate(*essays)["mu"]
    assert model.engine.runner.name == "compiled blocks"
    assert 0 < len(graphs) == first < 10
    np.testing.assert_allclose(mu, plain.mu_and_sigma(band, qwen, *essays)[0], atol=0.05)


def test_only_a_long_job_is_compiled(gemma, sentences, backend, monkeypatch):
    graphs, model = backend(), cefrflow.load("vectors", gemma, batch_tokens=100, precision="fp32")
    assert agrees(model, gemma, sentences)
    assert not graphs
    monkeypatch.setattr(compiling, "WORTH_SECONDS", {"cpu": 0, "cuda": 0})
    assert agrees(model, gemma, sentences)
    assert graphs


def no_compiler(_graph):
    raise RuntimeError("No working C++ compiler found")


def wrong_kernels(graph):
    return lambda *inputs: [1.1 * value if isinstance(value, torch.Tensor) else value for value in graph(*inputs)]


@pytest.mark.parametrize("fault", [no_compiler, wrong_kernels])
def test_a_job_goes_on_uncompiled_when_compiling_fails(bert, sentences, backend, fault, caplog):
    backend(fault)
    model = cefrflow.load("vectors", bert, compile="always", batch_tokens=200, precision="fp32")
    assert agrees(model, bert, sentences)
    assert model.engine.runner.name == "fused blocks"
    assert caplog.text.count("without compiled blocks") == 1


def test_kernels_are_kept_outside_a_task_s_temporary_folder_unless_the_user_chose_a_place(
    tmp_path, monkeypatch, model_copies
):
    monkeypatch.setattr(compiling, "gettempdir", lambda: str(tmp_path / "task"))
    for given, expected in {f"{tmp_path}/task/inductor": f"{model_copies}/cefrflow/kernels", "/mine": "/mine"}.items():
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", given)
        compiling.compiled(abs)
        assert os.environ["TORCHINDUCTOR_CACHE_DIR"] == expected


@pytest.mark.slow
@torch.inference_mode()
def test_the_real_flex_kernel_agrees_for_any_batch_and_window():
    hardware, chance = Hardware.choose(precision="fp32"), np.random.default_rng(0)
    for count in (6, 9):
        opening = chance.integers(9, size=150).tolist()
        texts = sorted(opening[: chance.integers(151)] + chance.integers(9, size=90).tolist() for _ in range(count))
        row = pack(texts, share_prefixes=True)
        heads = [torch.randn(len(row.tokens), number, 16, device=hardware.device) for number in (4, 2, 2)]
        for window in (None, 40):
            ours, theirs = (
                plan(row, hardware, causal=True).attend(*heads, 0.5, 2.0, window) for plan in (Flex, plan_attention)
            )
            torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
