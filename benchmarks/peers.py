"""Other ways to get the same outputs. Each takes prompts and gives pooled states, which `finish` turns into results."""

import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel
from safetensors.torch import load_file
from torch.nn.functional import gelu, linear, normalize
from transformers import AutoConfig, AutoModel, AutoTokenizer
from workloads import INSTRUCT, Workload

from cefrflow.engine.hardware import Hardware

Pooler = Callable[[list[str]], torch.Tensor]
_MAX_TOKENS = {"prototype": 128, "vectors": 8192, "band": 768}


def prompts(work: Workload) -> list[str]:
    if work.kind != "band":
        return work.texts
    end = AutoTokenizer.from_pretrained(work.base).eos_token
    pairs = zip(work.questions, work.texts, strict=True)
    return [f"Instruct: {INSTRUCT}\nQuery: {question.strip()}\n\n{essay.strip()}{end}" for question, essay in pairs]


def finisher(work: Workload) -> Callable[[torch.Tensor], torch.Tensor]:
    """To vectors, probabilities or mu."""
    if work.kind == "prototype":
        centres = normalize(normalize(load_file(f"{work.model}/model.safetensors")["prototypes"], dim=-1).mean(1))
        return lambda pooled: (10 * normalize(pooled) @ centres.T).softmax(-1)
    if work.kind == "band":
        first, first_bias, last, last_bias = map(torch.from_numpy, np.load(f"{work.model}/head_np.npz").values())
        return lambda pooled: linear(gelu(linear(pooled, first, first_bias)), last, last_bias)[:, 0]
    return lambda pooled: pooled


def published_recipe(work: Workload, hardware: Hardware) -> Pooler:
    """As each card has it. A CPU takes its own best type, since it would only emulate fp16 or bf16."""
    on_gpu = {"prototype": torch.float32, "vectors": torch.float16, "band": hardware.dtype}[work.kind]
    dtype = on_gpu if hardware.device.type == "cuda" or work.kind == "prototype" else hardware.dtype
    model = AutoModel.from_pretrained(work.base, dtype=dtype, attn_implementation=_attention(work.kind))
    model = (PeftModel.from_pretrained(model, work.model) if work.kind == "band" else model).to(hardware.device).eval()
    tokenizer, size = AutoTokenizer.from_pretrained(work.base), 16 if work.kind == "vectors" else 1

    @torch.inference_mode()
    def pool(texts: list[str]) -> torch.Tensor:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=_MAX_TOKENS[work.kind], return_tensors="pt")
        ids, mask = inputs.input_ids.to(hardware.device), inputs.attention_mask.to(hardware.device)
        layers = model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        states = layers[-2 if work.kind == "prototype" else -1].float()
        return states[:, -1] if work.kind == "band" else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    return lambda texts: torch.cat([pool(texts[start : start + size]) for start in range(0, len(texts), size)])


def sentence_transformers(work: Workload, hardware: Hardware) -> tuple[Pooler, int]:
    """At its best: our precision, only the blocks that are needed, the adapter merged, and its best batch size."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
    flash = hardware.device.type == "cuda" and find_spec("flash_attn")
    attention = "flash_attention_2" if flash else _attention(work.kind)
    encoder = Transformer(
        work.base,
        model_kwargs={"dtype": hardware.dtype, "attn_implementation": attention},
        config_kwargs=_needed_blocks(work),
    )
    if work.kind == "band":
        PeftModel.from_pretrained(encoder.auto_model, work.model).merge_and_unload()
    pooling = Pooling(encoder.auto_model.config.hidden_size, "lasttoken" if work.kind == "band" else "mean")
    model = SentenceTransformer(modules=[encoder, pooling], device=str(hardware.device))
    model.max_seq_length = _MAX_TOKENS[work.kind]
    return _at_best_size(
        work, hardware, lambda size, texts: model.encode(texts, batch_size=size, convert_to_tensor=True)
    )


def onnx_runtime(work: Workload, hardware: Hardware) -> tuple[Pooler, int]:
    """The encoder's needed blocks, in sorted batches."""
    import onnxruntime

    class States(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModel.from_pretrained(work.base, dtype=torch.float32, **_needed_blocks(work))

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return self.model(input_ids=ids, attention_mask=mask).last_hidden_state

    tokenizer, path = AutoTokenizer.from_pretrained(work.base), Path(work.model).with_name("encoder.onnx")
    example = tokenizer(["a", "a longer one"], padding=True, return_tensors="pt")
    names = {
        "input_names": ["ids", "mask"],
        "dynamic_axes": {name: {0: "texts", 1: "tokens"} for name in ("ids", "mask")},
    }
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(States().eval(), (example.input_ids, example.attention_mask), path, dynamo=False, **names)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)

    def pool(size: int, texts: list[str]) -> torch.Tensor:
        ids = tokenizer(texts, truncation=True, max_length=_MAX_TOKENS[work.kind]).input_ids
        order, means = np.argsort([len(text) for text in ids]), []
        for start in range(0, len(order), size):
            batch = tokenizer.pad({"input_ids": [ids[row] for row in order[start : start + size]]}, return_tensors="np")
            states, mask = (
                session.run(None, {"ids": batch.input_ids, "mask": batch.attention_mask})[0],
                batch.attention_mask,
            )
            means.append((states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True))
        return torch.from_numpy(np.concatenate(means)[np.argsort(order)])

    return _at_best_size(work, hardware, pool)


def _attention(kind: str) -> str:
    return "eager" if kind == "vectors" else "sdpa"  # SDPA would drop Gemma's soft cap


def _needed_blocks(work: Workload) -> dict[str, int]:
    return {"num_hidden_layers": AutoConfig.from_pretrained(work.base).num_hidden_layers - (work.kind == "prototype")}


def _at_best_size(
    work: Workload, hardware: Hardware, pool: Callable[[int, list[str]], torch.Tensor]
) -> tuple[Pooler, int]:
    """Tried on every text, since the padding that a size costs depends on how many there are to sort."""
    sizes = [1, 4] if work.kind == "band" else [16, 32, 64]
    sizes = [size * 8 for size in sizes] + [sizes[-1] * 16] if hardware.device.type == "cuda" else sizes
    texts = prompts(work)
    pool(sizes[0], texts[:2])

    def seconds(size: int) -> float:
        started = time.perf_counter()
        pool(size, texts).cpu()
        return time.perf_counter() - started

    best = min(sizes, key=seconds)
    return partial(pool, best), best
