"""Peak memory while a model of the true width loads, merges its adapter and runs, beside the size of its weights.

    python benchmarks/memory.py vectors|band [--blocks N] [--limit GB] [--precision bf16]

On a CPU it counts the process's own memory, and not the weights' file, which the system maps and can drop.
"""

import argparse
import gc
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from workloads import SHAPES, draw, published_format, random_base, read_texts

import cefrflow
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.weights import quiet


def save(kind: str, folder: Path, blocks: int) -> str:
    with quiet():
        base = random_base(
            kind, folder / "base", read_texts(kind, None), Hardware.choose().device, num_hidden_layers=blocks
        )
        return published_format(kind, base, folder / "model")


def own_bytes() -> int:
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def watch(readings: list[int]) -> None:
    while True:
        readings.append(own_bytes())
        time.sleep(0.005)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["vectors", "band"])
    parser.add_argument("--blocks", type=int)
    parser.add_argument("--limit", type=float, help="Of GPU memory, in GB.")
    parser.add_argument("--precision", default="auto")
    options, on_gpu = parser.parse_args(), torch.cuda.is_available()
    with TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
            blocks = options.blocks or SHAPES[options.kind]["num_hidden_layers"]
            folder = elsewhere.submit(save, options.kind, Path(scratch), blocks).result()
        if on_gpu and options.limit:
            torch.cuda.set_per_process_memory_fraction(min(1.0, options.limit * 1e9 / torch.cuda.mem_get_info()[1]))
        gc.collect()
        readings = [own_bytes()]
        threading.Thread(target=watch, args=[readings], daemon=True).start()
        model = cefrflow.load(options.kind, folder, precision=options.precision)
        rows = draw(read_texts(options.kind, None), 1000 if on_gpu else 0)
        model.annotate([row["text"] for row in rows], [row.get("question") for row in rows])
        peak = torch.cuda.max_memory_reserved() if on_gpu else max(readings) - readings[0]
    weights = sum(parameter.nbytes for parameter in model.engine.backbone.model.parameters())
    print(f"{blocks} blocks on {model.hardware}. Weights: {weights / 1e9:.2f} GB. Peak: {peak / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
