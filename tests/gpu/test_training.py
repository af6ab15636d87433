import numpy as np
import pytest
import torch

from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.training import tuning
from cefrflow.training.tuning import Schedule, Tuner


def tuned(folder, texts, pooling, batch_tokens, watch=lambda: None):
    """How two steps change the blocks' weights."""
    recipe = Recipe(checkpoint=Checkpoint(str(folder)), pooling=pooling, is_tuned=True)
    engine = Engine(recipe, Hardware.choose(precision="fp32"), batch_tokens)
    tuner = Tuner(engine, engine.tokenizer.encode(texts)[0], 4, Hardware.choose())
    weights = [parameter for block in tuner.blocks for parameter in block.parameters()]
    before = torch.cat([weight.detach().flatten().cpu() for weight in weights])

    def loss(states, _rows):
        watch()
        return states[:, 0].square()

    tuner.train(np.arange(len(texts)), loss, [{"params": weights, "lr": 1e-3}], Schedule(1, 8, 0), lambda _count: None)
    return torch.cat([weight.detach().flatten().cpu() for weight in weights]) - before


@pytest.mark.parametrize(("name", "pooling"), [("bert", "mean"), ("qwen", "last")])
@pytest.mark.slow
def test_a_seed_decides_the_result_whether_or_not_blocks_are_recomputed(
    gpu, request, sentences, monkeypatch, name, pooling
):
    folder, recomputed, ordered, checkpoint = request.getfixturevalue(name), [], [], tuning.checkpoint
    monkeypatch.setattr(
        tuning, "checkpoint", lambda *inputs, **named: recomputed.append(1) or checkpoint(*inputs, **named)
    )
    roomy = tuned(folder, sentences[:16], pooling, 65_536, lambda: ordered.append(torch.get_deterministic_debug_mode()))
    assert (recomputed, set(ordered), torch.get_deterministic_debug_mode()) == ([], {2}, 0)
    assert roomy.abs().max() > 0
    assert torch.equal(tuned(folder, sentences[:16], pooling, 2048), roomy)
    assert recomputed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "base", "sample"), [("prototype", "bert", "swedish"), ("band", "qwen", "ielts"), ("band", "bert", "ielts")]
)
def test_a_model_trained_on_a_gpu_runs_there_and_on_a_cpu(gpu, request, tmp_path, kind, base, sample):
    trainers = pytest.importorskip("cefrflow.training.train", reason="needs the whole of cefrflow")
    from cefrflow import load, samples

    options = trainers.Options(base=str(request.getfixturevalue(base)), epochs=1, blocks=2, device="cuda")
    rows = samples.path(sample).read_text(encoding="utf-8").splitlines()
    (tmp_path / "labelled.jsonl").write_text("\n".join(rows[:: len(rows) // 20]), encoding="utf-8")
    folder = trainers.train(kind, [tmp_path / "labelled.jsonl"], tmp_path / "model", options).folder
    texts, models = (
        [row["text"] for row in samples.read(sample)[:6]],
        [load(kind, folder, device=each) for each in ("cuda", "cpu")],
    )
    on_gpu, on_cpu = (model.score_in_order(texts, None, lambda _count: None).raw for model in models)
    assert models[0].annotator.errors(on_gpu, on_cpu).max() <= models[0].annotator.tolerance
