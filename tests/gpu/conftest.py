"""These run on a GPU where there is one, and otherwise on a pretend one. `make gpu-check` runs them on a lean image."""

import pytest
import torch

from support.pretend_gpu import PretendGpu

HAS_GPU = torch.cuda.is_available()


@pytest.fixture
def pretend(monkeypatch, gemma, bert, prototype, band):
    """It takes the models, so that they are saved before the pretence begins."""
    if HAS_GPU:
        pytest.skip("needs the pretend device")
    gpu = PretendGpu(monkeypatch)
    with gpu.pretending():
        yield gpu


@pytest.fixture
def gpu(request):
    return None if HAS_GPU else request.getfixturevalue("pretend")


@pytest.fixture
def real_gpu():
    if not HAS_GPU:
        pytest.skip("needs a GPU")
