"""cefrflow against sentence-transformers, ONNX Runtime and OpenVINO, their own int8 included.

    python benchmarks/engine.py [prototype] [vectors] [band] [--texts KIND=FILE.jsonl] [--model KIND=MODEL]

The contenders take turns on the same texts and weights, from strings in to results out, and each is checked against
plain Transformers in fp32. Errors mean little without a trained --model. A peer that is not installed is left out.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import peers
import torch
from workloads import SHAPES, Workload, base_of, draw, published_format, random_base, read_texts

import cefrflow
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.weights import quiet
from cefrflow.models.pooled import Model

COUNTS = {
    "cpu": {"prototype": 384, "vectors": 384, "band": 12},
    "cuda": {"prototype": 100_000, "vectors": 8000, "band": 300},
}
CPU_BLOCKS = {"prototype": 12, "vectors": 2, "band": 2}
CHECKED_ON_A_GPU = {"prototype": 2000, "vectors": 500, "band": 24}
Contender = Callable[[], np.ndarray]  # gives raw outputs


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def contenders_for(work: Workload, models: list[Model]) -> dict[str, Contender]:
    prompts, head = peers.prompts(work), models[0].head
    others = {
        name: lambda pool=pool: head(pool(prompts).float().cpu().numpy())
        for name, pool in peers.at_their_best(work, Hardware.choose())
    }
    return others | {
        f"cefrflow, {model.annotator.precision}: {model.hardware}": lambda model=model: (
            model.score_in_order(work.texts, work.questions, lambda _count: None).raw
        )
        for model in models
    }


def compare(work: Workload, models: list[Model], rounds: int) -> dict[str, Any]:
    engine, annotator, prompts = models[0].engine, models[0].annotator, peers.prompts(work)
    checked = CHECKED_ON_A_GPU[work.kind] if engine.hardware.is_gpu else len(prompts)
    exact = models[0].head(peers.plain(work, engine.hardware.device)(prompts[:checked]).cpu().numpy())
    torch.cuda.empty_cache()
    tokens = sum(models[0].score_in_order(work.texts, work.questions, lambda _count: None).tokens)  # warms it up
    contenders, found = contenders_for(work, models), {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            raw, seconds = timed(contender)
            own = found.setdefault(name, {"rates": [], "error": 0.0, "changed": 0.0})
            own["rates"].append(round(tokens / seconds))
            own["error"] = max(own["error"], float(annotator.errors(raw[:checked], exact).max()))
            if annotator.is_grader:
                own["changed"] = float(np.mean(annotator.scale.top(raw[:checked]) != annotator.scale.top(exact)))
    facts = {"blocks": work.blocks, "texts": len(prompts), "tokens": tokens, "threads": torch.get_num_threads()}
    return facts | {"runner": engine.runner.name, "tolerance": round(annotator.tolerance, 4), "contenders": found}


def show(kind: str, result: dict[str, Any]) -> None:
    print(f"\n{kind}:", ", ".join(f"{key} {value}" for key, value in result.items() if key != "contenders"))
    ours = next(np.median(own["rates"]) for name, own in result["contenders"].items() if name.startswith("cefrflow"))
    for name, own in result["contenders"].items():
        rate, verdict = np.median(own["rates"]), "" if own["error"] <= result["tolerance"] else "  out of tolerance"
        errors = f"largest error {own['error']:.4f}, grades changed {own['changed']:.2%}"
        print(f"  {name:42} {rate:10,.0f} tokens/s, {ours / rate:.2f}x, {errors}{verdict}", flush=True)


def run(kind: str, texts: str | None, trained: str | None, options: argparse.Namespace) -> dict[str, Any]:
    rows, device = read_texts(kind, Path(texts) if texts else None), Hardware.choose().device
    blocks = options.blocks or (SHAPES[kind]["num_hidden_layers"] if device.type == "cuda" else CPU_BLOCKS[kind])
    with TemporaryDirectory() as scratch, quiet(), ExitStack() as fairness:
        if trained:
            base, folder = base_of(kind, trained, Path(scratch, "base")), trained
        else:
            base = random_base(kind, Path(scratch, "base"), rows, device, num_hidden_layers=blocks)
            folder = published_format(kind, base, Path(scratch, "model"))
            if blocks < SHAPES[kind]["num_hidden_layers"]:
                # Skipping most of the last block saves 2% of the whole model, and would save far more of a short one.
                fairness.enter_context(patch("cefrflow.engine.fused.Fused._is_read", lambda *_: True))
        loads = [
            timed(lambda precision=precision: cefrflow.load(kind, folder, precision=precision, compile=options.compile))
            for precision in options.precision or ["auto"]
        ]
        drawn, models = draw(rows, options.count or COUNTS[device.type][kind]), [model for model, _ in loads]
        texts_and_questions = ([row.get(key) or "" for row in drawn] for key in ("text", "question"))
        engine, limit = models[0].engine, models[0].annotator.max_tokens or 8192
        is_capped = engine.config.model_type == "gemma2"
        work = Workload(kind, base, folder, *texts_and_questions, engine.backbone.layer, limit, is_capped, scratch)
        return {"loading seconds": round(loads[0][1], 1)} | compare(work, models, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(SHAPES))
    parser.add_argument("--texts", action="append", default=[], help="KIND=FILE. Default: the bundled samples.")
    parser.add_argument("--model", action="append", default=[], help="KIND=MODEL. Default: random weights.")
    parser.add_argument("--precision", action="append", help="May be repeated. Default: auto.")
    parser.add_argument("--count", type=int)
    parser.add_argument("--blocks", type=int, help="Default: all, but two of the large models' on a CPU.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", choices=["auto", "always", "never"], default="auto")
    parser.add_argument("--json", type=Path)
    options, results = parser.parse_args(), {}
    files, trained = (dict(pair.split("=", 1) for pair in pairs) for pairs in (options.texts, options.model))
    for kind in options.kinds:
        results[kind] = run(kind, files.get(kind), trained.get(kind), options)
        show(kind, results[kind])
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
