"""`prototype` on BERT-base against the published recipe, interleaved in one run.

    python benchmarks/prototype.py [SENTENCES.jsonl] [--count 512] [--rounds 3]

Times are from strings in to probabilities out, with loading reported separately. No time is reported unless the
outputs agree. The prototypes are random, which changes nothing about the work.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

import cefrflow
from cefrflow import samples
from cefrflow.engine.weights import quiet

BASE = "google-bert/bert-base-multilingual-cased"
Grader = Callable[[list[str]], np.ndarray]


def grade(pooled: torch.Tensor, prototypes: torch.Tensor) -> np.ndarray:
    centres = normalize(normalize(prototypes, dim=-1).mean(1), dim=-1)
    return (10 * normalize(pooled.float().cpu(), dim=-1) @ centres.T).softmax(-1).numpy()


def published_recipe(prototypes: torch.Tensor, device: torch.device) -> Grader:
    """One sentence at a time, in fp32, through all twelve blocks."""
    model, tokenizer = AutoModel.from_pretrained(BASE).to(device).eval(), AutoTokenizer.from_pretrained(BASE)

    @torch.inference_mode()
    def pool(text: str) -> torch.Tensor:
        inputs = tokenizer(text, truncation=True, max_length=128, return_tensors="pt").to(device)
        return model(**inputs, output_hidden_states=True).hidden_states[-2][0].mean(0)

    return lambda texts: grade(torch.stack([pool(text) for text in texts]), prototypes)


def sentence_transformers(prototypes: torch.Tensor, device: torch.device, dtype: torch.dtype) -> Grader:
    """Sorted batches of 32, given our precision and only the eleven blocks that are needed."""
    model = SentenceTransformer(
        BASE, device=str(device), model_kwargs={"dtype": dtype}, config_kwargs={"num_hidden_layers": 11}
    )
    model.max_seq_length = 128
    return lambda texts: grade(model.encode(texts, convert_to_tensor=True), prototypes)


def save_checkpoint(folder: Path, prototypes: torch.Tensor) -> None:
    encoder = {f"encoder.{name}": tensor for name, tensor in AutoModel.from_pretrained(BASE).state_dict().items()}
    save_file(encoder | {"prototypes": prototypes}, folder / "model.safetensors")
    AutoTokenizer.from_pretrained(BASE).save_pretrained(folder)
    config = {"encoder_name": BASE, "prototypes_per_class": 3, "temperature": 10.0, "layer_index": -2}
    (folder / "config.json").write_text(json.dumps({"model_type": "cefr_prototype"} | config))


def matrix_limit(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second on BERT's largest matrix product, at its best."""
    inputs, weights = (torch.randn(rows, 768, device=device, dtype=dtype) for rows in (2048, 3072))

    def seconds() -> float:
        start = time.perf_counter()
        (inputs @ weights.T)[0, 0].item()
        return time.perf_counter() - start

    return 2 * 2048 * 768 * 3072 / min(seconds() for _ in range(20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="?", type=Path, default=samples.path("swedish"))
    parser.add_argument("--count", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts = [json.loads(line)["text"] for line in options.sentences.read_text().splitlines()]
    texts = random.Random(0).sample(texts, min(options.count, len(texts)))
    prototypes = torch.randn(6, 3, 768, generator=torch.Generator().manual_seed(0))

    with TemporaryDirectory() as folder, quiet():
        save_checkpoint(Path(folder), prototypes)
        start = time.perf_counter()
        model = cefrflow.load("prototype", folder)
        loading, hardware = time.perf_counter() - start, model.engine.hardware
        graders: dict[str, Grader] = {
            "published recipe": published_recipe(prototypes, hardware.device),
            "sentence-transformers": sentence_transformers(prototypes, hardware.device, hardware.dtype),
            "cefrflow": lambda texts: np.array(model.annotate(texts)["probabilities"].to_pylist()),
        }
    rates: dict[str, list[float]] = {name: [] for name in graders}
    for grader in graders.values():
        grader(texts[:16])
    for _ in range(options.rounds):
        outputs = []
        for name, grader in graders.items():
            start = time.perf_counter()
            outputs.append(grader(texts))
            rates[name].append(len(texts) / (time.perf_counter() - start))
        tolerance = 1e-4 if hardware.dtype == torch.float32 else 0.03
        for output in outputs:
            np.testing.assert_allclose(output, outputs[0], atol=tolerance, rtol=0)

    tokens = sum(map(len, model.engine.tokenizer.encode(texts)[0]))
    operations = 11 * 24 * 768**2 * tokens / len(texts)
    rates["matrix limit"] = [matrix_limit(hardware.device, hardware.dtype) / operations]
    print(f"{len(texts)} sentences, {tokens} tokens, on {hardware} with {torch.get_num_threads()} threads")
    print(f"cefrflow loaded and checked itself in {loading:.1f} s")
    for name, measured in rates.items():
        rate = statistics.median(measured)
        print(f"{name:22} {rate:8.1f} sentences/s  {rate / statistics.median(rates['published recipe']):5.2f}x")


if __name__ == "__main__":
    main()
