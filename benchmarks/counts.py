"""What a GPU would be asked to do for one batch of each true-size model: launches, arithmetic, bytes and memory.

    python benchmarks/counts.py [prototype] [vectors] [band] [--tokens N] [--blocks N]

Weights have shapes and no values, so it needs no GPU and times nothing. Nothing is compiled. An operation counts as one
launch that reads its inputs and writes its outputs once, and an attention kernel as one such operation. "plain" is
Transformers in bf16 with flash attention and no padding. Texts share no prefix, so both compute every token.
"""

import argparse
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AttentionInterface, AutoConfig, AutoModel
from workloads import SHAPES

from cefrflow.engine import gpu_attention
from cefrflow.engine.backbone import Backbone
from cefrflow.engine.engine import Engine
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.packing import pack
from cefrflow.engine.runners import runners_for
from cefrflow.training.tuning import Tuner

aten = torch.ops.aten
LENGTHS = {"prototype": 24, "vectors": 24, "band": 400}
_ONE_KERNEL = {aten.rms_norm, aten.embedding_bag}  # though torch describes them by their parts
_GATHERS = {aten.embedding, aten.index, aten.index_select, aten.gather}
_IDLE = {aten.empty, aten.empty_like, aten.new_empty, aten._unsafe_view, aten.detach, aten.lift_fresh}


class Shapes(Hardware):
    """A GPU whose tensors have no values."""

    def put(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)


@dataclass(eq=False)
class Counter(TorchDispatchMode):
    launches: int = 0
    operations: int = 0
    traffic: int = 0
    held: int = 0
    peak: int = 0

    def __post_init__(self) -> None:
        super().__init__()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, func.overloadpacket
        if kind not in _ONE_KERNEL:
            with self:
                if (by_parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return by_parts
        output = func(*args, **kwargs)
        inputs, outputs = (
            [each for each in tree_leaves(side) if torch.is_tensor(each)] for side in ((args, kwargs), output)
        )
        if func.is_view or not any(each.is_meta and each.numel() for each in outputs):
            return output
        if kind in (aten._flash_attention_forward, aten.embedding_bag):
            outputs = outputs[:1]
        if kind not in _IDLE:
            self._count(kind, inputs, outputs)
        for storage in {each.untyped_storage() for each in outputs} - {each.untyped_storage() for each in inputs}:
            self._hold(storage.nbytes())
            weakref.finalize(storage, self._hold, -storage.nbytes())
        return output

    def _count(self, kind, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        if kind in _GATHERS:
            inputs = outputs
        elif kind in (aten.index_put_, aten.index_copy_):
            inputs = outputs = inputs[-1:]
        self.launches += 1
        self.traffic += sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in inputs + outputs)
        if kind in (aten.mm, aten.addmm):
            self.operations += 2 * outputs[0].numel() * inputs[-1].shape[0]

    def _hold(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)


def hollow(kind: str, blocks: int | None, **options: object) -> torch.nn.Module:
    shape = SHAPES[kind] | ({"num_hidden_layers": blocks} if blocks else {})
    with torch.device("meta"):
        return (
            AutoModel.from_config(AutoConfig.for_model(**shape), dtype=torch.bfloat16, **options)
            .eval()
            .requires_grad_(False)
        )


def texts_for(tokens: int, length: int) -> list[list[int]]:
    return [[number] * length for number in range(max(1, tokens // length))]


def backbone_for(kind: str, blocks: int | None, hardware: Hardware) -> Backbone:
    backbone = Backbone(
        hollow(kind, blocks), -2 if kind == "prototype" else -1, "last" if kind == "band" else "mean", hardware
    )
    backbone.speed_up()
    return backbone


def ours(kind: str, blocks: int | None, texts: list[list[int]]) -> Counter:
    def flex(query, key, value, *_, **__):
        return aten._flash_attention_forward(
            *(each.transpose(1, 2) for each in (query, key, value)), None, None, 1, 1, 0.0, True, False
        )[0].transpose(1, 2)

    runner = runners_for(backbone_for(kind, blocks, Shapes(torch.device("meta"), torch.bfloat16)))[0]
    batch = runner.prepare(texts)
    with patch.object(gpu_attention, "flex_kernel", lambda: flex), torch.inference_mode(), Counter() as counter:
        runner.pool(batch)
    return counter


def plain(kind: str, blocks: int | None, texts: list[list[int]]) -> Counter:
    hardware, row = Shapes(torch.device("meta"), torch.bfloat16), pack(texts, share_prefixes=False)
    kernel = gpu_attention.Flash(row, hardware, causal=kind != "prototype")

    def flash(_module, query, key, value, *_, **__):
        return kernel.attend(*(each[0].transpose(0, 1) for each in (query, key, value)), 1.0, None, None)[None], None

    AttentionInterface.register("counted", flash)
    needed = (blocks or SHAPES[kind]["num_hidden_layers"]) - (kind == "prototype")
    model = hollow(kind, needed, attn_implementation="counted")
    ids, positions = hardware.put(row.tokens)[None], hardware.put(row.positions)[None]
    with torch.inference_mode(), Counter() as counter:
        states = model(input_ids=ids, position_ids=positions, use_cache=False).last_hidden_state.view(
            len(texts), len(texts[0]), -1
        )
        (states[:, -1] if kind == "band" else states.mean(1)).float()
    return counter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(SHAPES))
    parser.add_argument("--tokens", type=int, default=65_536)
    parser.add_argument("--blocks", type=int)
    options = parser.parse_args()
    print(f"{'':20}{'launches':>10}{'TFLOP':>10}{'GB moved':>10}{'GB held':>10}")
    for kind in options.kinds:
        for name, count in {"cefrflow": ours, "plain": plain}.items():
            found = count(kind, options.blocks, texts_for(options.tokens, LENGTHS[kind]))
            figures = f"{found.operations / 1e12:10.1f}{found.traffic / 1e9:10.1f}{found.peak / 1e9:10.1f}"
            print(f"{kind:10}{name:10}{found.launches:10}{figures}")
    if "band" in options.kinds:
        for purpose, held in on_a_small_card(options.blocks).items():
            print(f"On a 24 GB card, band holds {held / 1e9:.1f} GB {purpose}.")


def on_a_small_card(blocks: int | None) -> dict[str, int]:
    """In fp32 on bf16 weights, and in a training step with a LoRA on every block. Both take the longest essays."""
    hardware = Shapes(torch.device("meta"), torch.float32, widens=True)
    backbone = backbone_for("band", blocks, hardware)
    weights = sum(parameter.nbytes for parameter in backbone.model.parameters())
    with patch.object(Shapes, "free_bytes", lambda _self: int(23e9) - weights):
        tokens = hardware.batch_tokens(backbone.model.config.hidden_size, shares_prefixes=True)
    texts = texts_for(tokens, 768)
    # Autocast knows no such device, so training is counted in fp32 too, which holds more than bf16 does.
    with (
        patch.object(
            torch, "autocast", lambda *_, **__: torch.enable_grad() if torch.is_grad_enabled() else torch.no_grad()
        ),
        patch.object(torch.Tensor, "unique", lambda slots: slots),
    ):
        with torch.inference_mode(), Counter() as grading:
            backbone.pool(backbone.prepare(texts))
        adapted = get_peft_model(backbone.model, LoraConfig(r=16, target_modules="all-linear"))
        optimiser = 4 * sum(parameter.nbytes for parameter in adapted.parameters() if parameter.requires_grad)
        engine = SimpleNamespace(backbone=backbone, batch_tokens=tokens)
        engine.divide, engine.in_order = Engine.divide.__get__(engine), Engine.in_order.__get__(engine)
        with patch.object(torch.Tensor, "cpu", lambda states: states), Counter() as training:
            Tuner(engine, texts, backbone.depth, hardware).add_gradients(
                np.arange(min(2, len(texts))), lambda states, _: states
            )
    return {"to grade in fp32": weights + grading.peak, "to train": weights + optimiser + training.peak}


if __name__ == "__main__":
    main()
