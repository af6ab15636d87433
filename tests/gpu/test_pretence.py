"""What only a pretend device can show: waits, broken kernels and broken drivers."""

import pytest
import torch

import cefrflow
from cefrflow.engine import gpu as devices
from cefrflow.engine.hardware import Hardware
from cefrflow.errors import ModelError
from support import plain
from support.pretend_gpu import flash_attention, flex_attention


def test_the_pretend_device_notices_a_misplaced_tensor_and_a_wait(pretend):
    on_device = torch.ones(2).to("cuda")
    with pytest.raises(RuntimeError, match="same device"):
        (2 * on_device).add(torch.ones(2))
    assert on_device.sum().item() == 2
    assert len(pretend.waits) == 2


@pytest.mark.parametrize(("kind", "name"), [("prototype", "prototype"), ("vectors", "gemma"), ("band", "band")])
def test_a_job_never_blocks_on_the_device_and_has_one_attention_kernel_a_block(pretend, request, sentences, kind, name):
    model = cefrflow.load(kind, request.getfixturevalue(name), precision="bf16")
    pretend.waits.clear()
    pretend.kernels.clear()
    model.annotate(sentences)
    assert (pretend.waits, len(pretend.kernels)) == ([], model.engine.backbone.layer)


def missing(*_, **__):
    raise RuntimeError("No available kernel")


def wrong_on_long_texts(query, *arguments, **named):
    return flash_attention(query, *arguments, **named | {"window_size_left": 100})


def uncapped(query, key, value, _score_mod, *arguments, **named):
    return flex_attention(query, key, value, lambda score, *_: score, *arguments, **named)


@pytest.mark.parametrize(
    ("name", "kernel", "fault"),
    [("bert", "flash", missing), ("qwen", "flash", wrong_on_long_texts), ("gemma", "flex", uncapped)],
)
@pytest.mark.slow
def test_a_kernel_that_fails_or_disagrees_at_load_gives_way(pretend, request, sentences, caplog, name, kernel, fault):
    folder = request.getfixturevalue(name)
    setattr(pretend, kernel, fault)
    model = cefrflow.load("vectors", folder)
    assert (model.engine.runner.name, str(model.hardware)) == ("fused blocks", "cuda in bf16")
    assert f"going on without {kernel}" in caplog.text.lower()
    assert plain.cosines(plain.matrix(model.annotate(sentences)), plain.vectors(folder, sentences)).min() >= 0.999


def test_a_kernel_that_fails_during_a_job_gives_way_too(pretend, gemma, sentences, caplog):
    model = cefrflow.load("vectors", gemma, batch_tokens=200)
    pretend.flex = missing
    assert plain.cosines(plain.matrix(model.annotate(sentences)), plain.vectors(gemma, sentences)).min() >= 0.999
    assert caplog.text.count("without FlexAttention") == 1


def test_sdpa_may_not_choose_cudnn(pretend, bert, monkeypatch):
    allowed, attend = [], torch.nn.functional.scaled_dot_product_attention

    def watched(*arguments, **named):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **named)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    cefrflow.load("vectors", bert, precision="fp32")
    assert set(allowed) == {False}


@pytest.mark.parametrize(("capability", "dtype"), [((9, 0), torch.bfloat16), ((7, 5), torch.float32)])
def test_a_gpu_is_chosen_when_there_is_one_and_gets_bf16_if_it_has_it(pretend, capability, dtype):
    pretend.capability = capability
    assert Hardware.choose() == Hardware(torch.device("cuda"), dtype)
    with pytest.raises(ModelError, match="sees 1 GPUs"):
        Hardware.choose("cuda:1")


def test_a_gpu_that_torch_has_no_kernels_for_is_named(pretend):
    pretend.capability = (7, 0)
    with pytest.raises(ModelError, match=r"need compute capability 7\.5, and this GPU has 7\.0"):
        Hardware.choose()


@pytest.mark.parametrize("known_by", ["nvidia-smi", "CEFRFLOW_DEVICE"])
def test_a_machine_whose_gpu_cannot_be_used_fails_and_says_why(pretend, monkeypatch, known_by):
    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", old_driver)
    monkeypatch.setattr(devices, "visible_gpus", list)
    assert Hardware.choose().device.type == "cpu"
    if known_by == "nvidia-smi":
        monkeypatch.setattr(devices, "visible_gpus", lambda: ["GPU-0"])
    else:
        monkeypatch.setenv(known_by, "cuda")
    with pytest.raises(ModelError, match=r"too old \(found version 12040\)\. It needs a driver for CUDA 13\.0"):
        Hardware.choose()
    assert Hardware.choose("cpu").device.type == "cpu"
