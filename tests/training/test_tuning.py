"""Packed batches and kept states give plain Transformers' gradients."""

import numpy as np
import pytest
import torch

from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.recipe import Recipe
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.training.progress import silently
from cefrflow.training.tuning import Tuner
from support import plain


@pytest.mark.parametrize(("name", "pooling"), [("bert", "mean"), ("gemma", "mean"), ("qwen", "last")])
def test_gradients_agree_with_one_text_at_a_time(request, sentences, name, pooling):
    folder, hardware = request.getfixturevalue(name), Hardware.choose(precision="fp32")
    engine = Engine(Recipe(checkpoint=Checkpoint(str(folder)), pooling=pooling, is_tuned=True), hardware)
    ids = engine.tokenizer.encode(sentences)[0]
    tuner = Tuner(engine, ids, 2, hardware)
    tuner.keep_lower_states(silently)
    for block in tuner.blocks:
        block.requires_grad_()
    direction = torch.randn(len(ids), engine.width, generator=torch.Generator().manual_seed(0))
    tuner.add_gradients(np.arange(len(ids)), lambda states, rows: (states * direction[rows]).sum(1))

    model = plain.AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
    for text, toward in zip(ids, direction, strict=True):
        states = model(input_ids=torch.tensor([text])).last_hidden_state[0]
        ((states[-1] if pooling == "last" else states.mean(0)) @ toward / len(ids)).backward()
    expected = dict(model.named_parameters())
    tuned = {key: value for key, value in engine.backbone.model.named_parameters() if value.requires_grad}
    assert len(tuned) > 10
    for key, value in tuned.items():
        torch.testing.assert_close(value.grad.cpu(), expected[key].grad, atol=1e-4, rtol=1e-3)
