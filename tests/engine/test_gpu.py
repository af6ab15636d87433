"""These need a GPU. With one, every other test of a model runs on it too, since `auto` picks it."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import cefrflow
from cefrflow.engine import hardware
from support import ROOT, plain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_gpu_is_used_and_its_batches_are_sized_from_free_memory(gemma):
    engine = cefrflow.load("vectors", gemma).engine
    assert {parameter.device.type for parameter in engine.backbone.model.parameters()} == {"cuda"}
    assert engine.batch_tokens > 2048


def test_a_gpu_without_bf16_gives_right_results(gemma, sentences, monkeypatch):
    monkeypatch.setattr(hardware, "_has_bf16", lambda _device: False)
    table = cefrflow.load("vectors", gemma).annotate(sentences)
    np.testing.assert_allclose(plain.matrix(table), plain.vectors(gemma, sentences), atol=1e-4)


def test_compiled_kernels_agree_in_bf16(gemma, sentences):
    model = cefrflow.load("vectors", gemma, compile="always", batch_tokens=200)
    assert plain.cosines(plain.matrix(model.annotate(sentences)), plain.vectors(gemma, sentences)).min() >= 0.999
    assert model.engine.compiler.is_compiled


@pytest.mark.parametrize(("kind", "gigabytes"), [("vectors", 8), ("band", 24)])
def test_the_true_sizes_run_within_their_memory(kind, gigabytes):
    if torch.cuda.mem_get_info()[0] < gigabytes * 1e9:
        pytest.skip(f"needs {gigabytes} GB free")
    command = [sys.executable, ROOT / "benchmarks/memory.py", kind, "--limit", str(gigabytes)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(said.split("Peak: ")[1].split()[0]) <= gigabytes
