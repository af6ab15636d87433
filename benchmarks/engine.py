"""cefrflow against each model's published recipe, sentence-transformers, ONNX Runtime and the matrix limit.

    python benchmarks/engine.py [prototype] [vectors] [band] [--texts KIND=FILE.jsonl] [--base KIND=MODEL]

The contenders take turns on the same texts and weights, from strings in to results out. No time is reported unless
their outputs agree. It needs no network, and a peer that is not installed is left out.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import peers
import torch
from workloads import SHAPES, Workload, draw, published_format, random_base, read_texts

import cefrflow
from cefrflow.annotators.model import Model
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.weights import quiet

COUNTS = {
    "cpu": {"prototype": 384, "vectors": 384, "band": 12},
    "cuda": {"prototype": 20_000, "vectors": 8000, "band": 400},
}
CPU_BLOCKS = {"prototype": 12, "vectors": 2, "band": 2}
COLUMNS = {"prototype": "probabilities", "vectors": "hidden_vector", "band": "mu"}
Contender = Callable[[], np.ndarray]


def contenders_for(work: Workload, model: Model) -> dict[str, Contender]:
    hardware, finish, prompts = model.hardware, peers.finisher(work), peers.prompts(work)
    poolers = {"published recipe": peers.published_recipe(work, hardware)}
    makers = {"sentence-transformers": peers.sentence_transformers} if find_spec("sentence_transformers") else {}
    if work.kind == "prototype" and hardware.device.type == "cpu" and find_spec("onnxruntime"):
        makers["ONNX Runtime"] = peers.onnx_runtime
    for name, make in makers.items():
        pool, size = make(work, hardware)
        poolers[f"{name}, {size} a batch"] = pool

    def ours() -> np.ndarray:
        column = model.annotate(work.texts, work.questions)[COLUMNS[work.kind]].combine_chunks()
        return column.to_numpy() if work.kind == "band" else column.flatten().to_numpy().reshape(len(column), -1)

    others = {name: lambda pool=pool: finish(pool(prompts).float().cpu()).numpy() for name, pool in poolers.items()}
    return others | {"cefrflow": ours}


def agrees(kind: str, hardware: Hardware, output: np.ndarray, expected: np.ndarray) -> bool:
    if kind == "vectors":
        output, expected = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (output, expected))
        error, allowed = np.linalg.norm(output - expected, axis=1).max(), (2 - 2 * 0.999) ** 0.5
    else:
        error, allowed = np.abs(output - expected).max(), {"prototype": 0.03, "band": 0.05}[kind]
    allowed = 1e-4 if hardware.dtype == torch.float32 and hardware.device.type == "cpu" else allowed
    return bool(error <= allowed)


def matrix_limit(model: Model) -> float:
    """Tokens a second, if the blocks' weights met every token at the pace of their fastest matrix product."""
    hardware, backbone = model.hardware, model.engine.backbone
    weights = [
        weight for block in backbone.blocks[: backbone.layer] for weight in block.parameters() if weight.ndim == 2
    ]
    largest = max(weights, key=torch.numel)
    inputs = torch.randn(model.engine.batch_tokens, largest.shape[1], device=hardware.device, dtype=hardware.dtype)
    out = inputs @ largest.T
    seconds = min(timed(lambda: torch.mm(inputs, largest.T, out=out)[0, 0].item())[1] for _ in range(8))
    return len(inputs) * largest.numel() / seconds / sum(map(torch.numel, weights))


def timed(work: Callable[[], object]) -> tuple[object, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def compare(work: Workload, options: argparse.Namespace) -> None:
    model, loading = timed(lambda: cefrflow.load(work.kind, work.model, compile=options.compile))
    engine = model.engine
    ids = engine.tokenizer.encode([model.prompt(*pair) for pair in zip(work.texts, work.questions, strict=True)])[0]
    parts = engine.divide(ids, engine.in_order(ids, range(len(ids))), engine.batch_tokens)
    computed = sum(len(engine.backbone.prepare([ids[row] for row in part]).pack.tokens) for part in parts)
    warm = slice(None) if options.compile == "always" else slice(4)
    model.annotate(work.texts[warm], work.questions[warm])
    contenders, tokens = contenders_for(work, model), sum(map(len, ids))
    rates: dict[str, list[float]] = {name: [] for name in [*contenders, "matrix limit"]}
    for _ in range(options.rounds):
        outputs = {}
        for name, contender in contenders.items():
            outputs[name], seconds = timed(contender)
            is_right = agrees(work.kind, model.hardware, outputs[name], outputs["published recipe"])
            if name == "cefrflow" and not is_right:
                raise SystemExit("cefrflow's outputs differ from the published recipe's.")
            rates[name].append(tokens / seconds if is_right else float("nan"))
        rates["matrix limit"].append(matrix_limit(model))

    rate = {name: np.median(measured) for name, measured in rates.items()}
    print(f"\n{work.kind}, {engine.backbone.layer} blocks, on {model.hardware} with {torch.get_num_threads()} threads")
    print(f"{len(ids):,} texts, {tokens:,} tokens, of which cefrflow computes {computed / tokens:.0%}")
    print(f"Loading and checking: {loading:.1f} s. Compiling: {engine.compiler.seconds:.1f} s.")
    for name, value in rate.items():
        said = f"{value:12,.0f} tokens/s   cefrflow is {rate['cefrflow'] / value:.2f}x"
        print(f"  {name:36} {'its outputs differ' if np.isnan(value) else said}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(SHAPES))
    parser.add_argument("--texts", action="append", default=[], help="KIND=FILE. Default: the bundled samples.")
    parser.add_argument("--base", action="append", default=[], help="KIND=MODEL. Default: random weights.")
    parser.add_argument("--count", type=int)
    parser.add_argument("--blocks", type=int, help="Default: all, but two of the large models' on a CPU.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", choices=["always", "never"], default="never")
    options, device = parser.parse_args(), Hardware.choose().device
    files, bases = (dict(pair.split("=", 1) for pair in pairs) for pairs in (options.texts, options.base))
    for kind in options.kinds:
        rows, whole = read_texts(kind, Path(files[kind]) if kind in files else None), SHAPES[kind]["num_hidden_layers"]
        blocks = options.blocks or (whole if device.type == "cuda" else CPU_BLOCKS[kind])
        with TemporaryDirectory() as scratch, quiet(), ExitStack() as fairness:
            base = bases.get(kind) or random_base(kind, Path(scratch, "base"), rows, device, num_hidden_layers=blocks)
            if kind not in bases and blocks < whole:
                # Skipping the last MLP saves 2% of the whole model, and would save far more of a short one.
                fairness.enter_context(patch("cefrflow.engine.backbone._only_for", lambda *_: nullcontext()))
            drawn = draw(rows, options.count or COUNTS[device.type][kind])
            texts, questions = ([row.get(key) or "" for row in drawn] for key in ("text", "question"))
            compare(
                Workload(kind, base, published_format(kind, base, Path(scratch, "model")), texts, questions), options
            )


if __name__ == "__main__":
    main()
