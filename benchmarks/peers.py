"""Other ways to get the same pooled states from the same prompts."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch
from peft import PeftModel
from runtimes import exported
from transformers import AutoModel, AutoTokenizer
from workloads import INSTRUCT, Workload

from cefrflow.engine.hardware import Hardware

Pooler = Callable[[list[str]], torch.Tensor]
SizedPooler = Callable[[int, list[str]], torch.Tensor]


def prompts(work: Workload) -> list[str]:
    if work.kind != "band":
        return work.texts
    end = AutoTokenizer.from_pretrained(work.base).eos_token
    pairs = zip(work.questions, work.texts, strict=True)
    return [f"Instruct: {INSTRUCT}\nQuery: {question.strip()}\n\n{essay.strip()}{end}" for question, essay in pairs]


def plain(work: Workload, device: torch.device) -> Pooler:
    """Transformers in fp32, with an adapter unmerged. The others are checked against it."""
    model = AutoModel.from_pretrained(work.base, dtype=torch.float32, attn_implementation=_attention(work))
    model = (PeftModel.from_pretrained(model, work.model) if work.kind == "band" else model).to(device).eval()
    tokenizer, size = AutoTokenizer.from_pretrained(work.base), 1 if work.kind == "band" else 16

    @torch.inference_mode()
    def pool(texts: list[str]) -> torch.Tensor:
        cut = {"truncation": True, "max_length": work.max_tokens}
        inputs = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt", **cut).to(device)
        ids, mask = inputs.input_ids, inputs.attention_mask
        states = model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states[work.blocks]
        return states[:, -1] if work.kind == "band" else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    return lambda texts: torch.cat([pool(texts[start : start + size]) for start in range(0, len(texts), size)])


def at_their_best(work: Workload, hardware: Hardware) -> Iterator[tuple[str, Pooler]]:
    """Every installed peer, with only the blocks that are needed, the adapter merged, and its best batch size."""
    types = {hardware.dtype} if hardware.is_gpu else {torch.float32, hardware.dtype}
    peers = dict(_padded(work, hardware.device, dtype) for dtype in types)
    if work.kind == "prototype" and not hardware.is_gpu:
        peers |= dict(exported(work))
    for name, pool in peers.items():
        size = _best_size(work, hardware, pool)
        yield f"{name}, {size} a batch", partial(pool, size)


def _padded(work: Workload, device: torch.device, dtype: torch.dtype) -> tuple[str, SizedPooler]:
    """sentence-transformers. A lean image lacks it, and gets the same work from Transformers."""
    attention = "flash_attention_2" if device.type == "cuda" and find_spec("flash_attn") else _attention(work)
    options, type_name = {"dtype": dtype, "attn_implementation": attention}, "fp32" if dtype.itemsize == 4 else "bf16"
    if find_spec("sentence_transformers"):
        return f"sentence-transformers {type_name}", _sentence_transformers(work, device, options)
    return f"Transformers {type_name}", _sorted_batches(work, device, options)


def _sentence_transformers(work: Workload, device: torch.device, options: dict[str, object]) -> SizedPooler:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
    encoder = Transformer(work.base, model_kwargs=options, config_kwargs={"num_hidden_layers": work.blocks})
    pooling = Pooling(encoder.auto_model.config.hidden_size, "lasttoken" if work.kind == "band" else "mean")
    model = SentenceTransformer(modules=[encoder, pooling], device=str(device))
    _merge_adapter(work, encoder.auto_model)
    model.max_seq_length = work.max_tokens
    return lambda size, texts: model.encode(texts, batch_size=size, convert_to_tensor=True)


def _sorted_batches(work: Workload, device: torch.device, options: dict[str, object]) -> SizedPooler:
    model = AutoModel.from_pretrained(work.base, num_hidden_layers=work.blocks, **options).to(device).eval()
    tokenizer = AutoTokenizer.from_pretrained(work.base, padding_side="right")
    _merge_adapter(work, model)

    def pool_batch(texts: list[str]) -> torch.Tensor:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=work.max_tokens, return_tensors="pt")
        ids, mask = inputs.input_ids.to(device), inputs.attention_mask.to(device)
        states = model(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
        if work.kind == "band":
            return states[torch.arange(len(ids), device=device), mask.sum(1) - 1]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    @torch.inference_mode()
    def pool(size: int, texts: list[str]) -> torch.Tensor:
        order = torch.tensor([len(text) for text in texts]).argsort()
        return torch.cat([pool_batch([texts[row] for row in rows]) for rows in order.split(size)])[order.argsort()]

    return pool


def _merge_adapter(work: Workload, model: torch.nn.Module) -> None:
    if work.kind == "band":
        PeftModel.from_pretrained(model, work.model).merge_and_unload()


def _attention(work: Workload) -> str:
    return "eager" if work.is_capped else "sdpa"  # SDPA would drop Gemma's soft cap


def _best_size(work: Workload, hardware: Hardware, pool: SizedPooler) -> int:
    """Tried on every text, since the padding that a size costs depends on how many there are to sort."""
    sizes = [1, 4] if work.kind == "band" else [16, 32, 64]
    sizes = [size * 16 for size in sizes] if hardware.is_gpu else sizes
    texts = prompts(work)
    pool(sizes[0], texts[:2])

    def seconds(size: int) -> float:
        started = time.perf_counter()
        pool(size, texts).cpu()
        return time.perf_counter() - started

    return min(sizes, key=seconds)
