import numpy as np
import pytest
import torch

import cefrflow
from cefrflow.engine import compiling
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
    assert model.engine.compiler.is_compiled


@pytest.mark.slow
def test_blocks_and_batches_share_their_graphs_in_bf16(band, qwen, essays, backend):
    graphs = backend()
    model = cefrflow.load("band", band, compile="always", batch_tokens=1000, precision="bf16")
    model.annotate(*(part[:3] for part in essays))
    first = len(graphs)
    mu = model.annotate(*essays)["mu"]
    assert model.engine.compiler.is_compiled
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
    assert not model.engine.compiler.is_compiled
    assert caplog.text.count("without compiling") == 1
