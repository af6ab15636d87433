"""The same job through the library, the CLI and the DAG.

    python benchmarks/interfaces.py SENTENCES.jsonl ESSAYS.jsonl [--model FOLDER] [short:100 long:10000 mixed:1 ...]

With no model it takes a tiny random one, which leaves little but cefrflow's own costs, as a fast GPU would. `mixed` is
one essay to nineteen sentences. The library is timed with its model loaded, and the other two from start to exit.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from workloads import draw, published_format, random_base, read_texts

import cefrflow
from cefrflow.engine.weights import quiet

CEFRFLOW = str(Path(sys.executable).with_name("cefrflow"))
JOBS = [f"{shape}:{count}" for shape in ("short", "long", "mixed") for count in (1, 100, 10_000, 100_000)]
ESSAY_SHARES = {"short": 0, "long": 1, "mixed": 0.05}
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}


def command_seconds(folder: Path, *arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([CEFRFLOW, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("essays", type=Path)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--model", type=Path, help="A prototype folder.")
    parser.add_argument("--sample", type=int, help="Time the library on this many texts, and skip the CLI.")
    options = parser.parse_intermixed_args()
    sentences, essays = read_texts("prototype", options.sentences), read_texts("band", options.essays)
    with TemporaryDirectory() as scratch, quiet():
        folder = Path(scratch)
        if options.model:
            model = str(options.model.resolve())
        else:
            base = random_base("prototype", folder / "base", sentences + essays, torch.device("cpu"), **TINY)
            model = published_format("prototype", base, folder / "model")
        pipelines = {
            f"job{number}": {
                "sources": [{"path": f"{number}.jsonl"}],
                "annotator": {"kind": "prototype", "model": model},
            }
            for number in range(len(options.jobs))
        }
        (folder / "cefrflow.yaml").write_text(json.dumps({"pipelines": pipelines}))
        (folder / "0.jsonl").touch()
        command_seconds(folder, "run", "job0")  # makes Airflow's database
        loaded = cefrflow.load("prototype", model)
        print(f"cefrflow --help: {command_seconds(folder, '--help'):.2f} s\nSeconds         library      CLI      DAG")
        for number, job in enumerate(options.jobs):
            shape, count = job.split(":")[0], int(job.split(":")[1])
            long = round(ESSAY_SHARES[shape] * count)
            texts = [row["text"] for row in draw(sentences, count - long) + draw(essays, long)]
            file = folder / f"{number}.jsonl"
            file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
            os.utime(file, (0, 0))  # or it would be waited for, as a copy in progress
            timed = texts[:: max(1, count // (options.sample or count))]
            started = time.perf_counter()
            loaded.annotate(timed)
            library = (time.perf_counter() - started) * count / len(timed)
            annotate = ("annotate", "prototype", file.name, "--model", model, "-o", f"{number}.parquet")
            cli = float("nan") if options.sample else command_seconds(folder, *annotate)
            print(
                f"{job:14} {library:8.2f} {cli:8.1f} {command_seconds(folder, 'run', f'job{number}'):8.1f}", flush=True
            )


if __name__ == "__main__":
    main()
