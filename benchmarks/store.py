"""The pipeline's own costs at scale, with each step in its own process as under Airflow.

    python benchmarks/store.py MODEL [--texts 1000000] [--vectors 200000] [--pages 0]

MODEL is a `prototype` folder, such as the demo's. It grades each night's new texts. The results that are stored
beforehand are random numbers, since only their amount matters here. `--pages` is the number of texts to time the
pages with, through `cefrflow up`.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import httpx2
import numpy as np
import polars as pl
import psutil

from cefrflow import samples
from cefrflow.annotators.model import Scores
from cefrflow.config.loading import load_config
from cefrflow.deployment.home import Home
from cefrflow.pipeline.annotate import commit_results
from cefrflow.pipeline.pin import pin_model
from cefrflow.pipeline.plan import plan, still_pending
from cefrflow.store.store import Store

SENTENCES = [row["text"] for row in samples.read("swedish")]
CEFRFLOW = Path(sys.executable).with_name("cefrflow")
FIRST_DAY = date(2025, 1, 1)


class Bench:
    def __init__(self, folder: Path, annotator: dict[str, str], enabled: bool = True) -> None:
        self.folder, self.config, self.count = folder, folder / "cefrflow.yaml", 0
        (folder / "inbox").mkdir(parents=True)
        self.settings = {"enabled": enabled, "sources": [{"path": "inbox"}], "annotator": annotator}
        self.configure(columns={"date": "day", "learner": "learner"})

    def configure(self, **settings: Any) -> None:
        self.settings |= settings
        self.config.write_text(json.dumps({"pipelines": {"bench": self.settings}}))
        self.pipeline = load_config(self.config).pipeline("bench")

    def add(self, count: int, first_day: int, days: int) -> None:
        numbers = range(self.count, self.count + count)
        self.count += count
        rows = {
            "text": [f"{SENTENCES[number % len(SENTENCES)]} {number}" for number in numbers],
            "day": [FIRST_DAY + timedelta(first_day + number % days) for number in numbers],
            "learner": [f"learner {number % 5000}" for number in numbers],
        }
        pl.DataFrame(rows).write_csv(path := self.folder / f"inbox/{self.count}.csv")
        os.utime(path, (0, 0))

    def invent_results(self, width: int) -> None:
        store, chance = Store(self.pipeline), np.random.default_rng(0)
        snapshot = pin_model(self.pipeline.annotator, store).snapshot(store)
        for shard in plan(self.pipeline)["shards"]:
            for inputs in still_pending(snapshot, shard).select("input").collect().iter_slices(14_000):
                count = inputs.height
                scores = Scores(
                    list(range(count)), chance.standard_normal((count, width), np.float32), [20] * count, [[]] * count
                )
                commit_results(store, shard, inputs["input"].to_list(), [scores])

    def step(self, step: str, **arguments: Any) -> tuple[Any, float, float]:
        """Its result, its seconds from process start to exit, and its peak memory in GB, with its child's."""
        request = {"step": step, "config": str(self.config), "pipeline": "bench", "arguments": arguments}
        start, peak = time.perf_counter(), 0
        with TemporaryFile("w+") as events, TemporaryFile("w+") as log:
            command = [sys.executable, "-m", "cefrflow.worker"]
            with psutil.Popen(command, stdin=subprocess.PIPE, stdout=events, stderr=log, text=True) as worker:
                print(json.dumps(request), file=worker.stdin, flush=True)
                while worker.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        peak = max(peak, sum(each.memory_info().rss for each in (worker, *worker.children())))
                    time.sleep(0.02)
            seconds = time.perf_counter() - start
            events.seek(0)
            log.seek(0)
            outcome = json.loads(events.readlines()[-1])
            assert "result" in outcome, (outcome, log.read())
        return outcome["result"], seconds, peak / 1e9

    def night(self, name: str) -> float:
        ingested, *ingest = self.step("ingest")
        planned, *planning = self.step("plan")
        annotating = sum(self.step("annotate", shard=shard)[1] for shard in planned["shards"])
        gate = self.step("gate", ingested=ingested, shards=planned["shards"])[1]
        published, publish, _ = self.step("publish")
        steps = {"ingest": ingest[0], "plan": planning[0], "annotate": annotating, "gate": gate, "publish": publish}
        parts = ", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items())
        print(f"  {name}: {sum(steps.values()):.1f} s ({parts}); uploaded {published['uploaded_bytes']:,} bytes")
        return sum(steps.values())


def nights(folder: Path, model: Path, stored: int) -> float:
    print(f"{stored:,} stored texts over 365 days")
    bench = Bench(folder, {"kind": "prototype", "model": str(model.absolute())})
    bench.add(stored, 0, 365)
    _, seconds, peak = bench.step("ingest")
    print(f"  ingest: {stored / seconds:,.0f} rows/s, peak {peak:.2f} GB")
    bench.invent_results(6)
    published, seconds, peak = bench.step("publish")
    print(f"  first publish: {seconds:.1f} s, {published['uploaded_bytes']:,} bytes, peak {peak:.2f} GB")
    bench.night("nothing new")
    command = [CEFRFLOW, "run", "bench", "--config", bench.config]
    for _ in range(2):  # the first makes Airflow's database
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
    print(f"  nothing new, through `cefrflow run`: {time.perf_counter() - start:.1f} s")
    bench.add(1000, 365, 1)
    seconds = bench.night("1,000 new")
    bench.add(1000, 200, 1)
    bench.night("1,000 late, for a finished month")
    start = time.perf_counter()
    subprocess.run(
        [CEFRFLOW, "forget", "--learner", "learner 7", "--config", bench.config], check=True, capture_output=True
    )
    print(f"  erasing a learner, who has one text in 5,000: {time.perf_counter() - start:.1f} s")
    bench.add(1000, 366, 1)
    bench.night("1,000 new, after that")
    return seconds


def vectors(folder: Path, model: Path, count: int) -> None:
    bench = Bench(folder, {"kind": "vectors", "model": str(model.absolute())})
    bench.add(count, 0, 365)
    bench.step("ingest")
    bench.invent_results(2304)
    published, seconds, peak = bench.step("publish")
    print(f"{published['rows']:,} shuffled vectors of 2304: published in {seconds:.1f} s, peak {peak:.2f} GB")


def pages(folder: Path, model: Path, stored: int) -> None:
    bench = Bench(folder, {"kind": "prototype", "model": str(model.absolute())}, enabled=False)
    bench.add(stored, 0, 365)
    bench.step("ingest")
    bench.invent_results(6)
    bench.step("publish")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [CEFRFLOW, "up", "--port", str(port), "--config", bench.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout and any("is ready" in line for line in up.stdout)
            print(f"Pages with {stored:,} texts")
            time_pages(bench, httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60))
        finally:
            up.terminate()


def time_pages(bench: Bench, client: httpx2.Client) -> None:
    login = {"username": "admin", "password": json.loads(Home(bench.config).passwords.read_text())["admin"]}
    client.cookies["_token"] = client.post("/auth/token", json=login).json()["access_token"]
    report = "/cefrflow/pipelines/bench"
    while not client.get("/api/v2/dags/cefrflow_upkeep/dagRuns?state=success").json().get("dag_runs"):
        time.sleep(1)  # a new Airflow runs it at once, which would take the CPU

    def timed(name: str, path: str, bodies: list[Any]) -> str:
        ask = {"method": "POST" if bodies[0] else "GET", "url": path, "headers": {"X-Requested-With": "cefrflow"}}
        answers = [client.request(**ask, json=body).raise_for_status() for body in bodies]
        seconds = [answer.elapsed.total_seconds() for answer in answers]
        print(f"  {name}: median {np.median(seconds):.2f} s, slowest of {len(seconds)} {max(seconds):.2f} s")
        return answers[-1].text

    timed("overview", "/cefrflow/", [None] * 10)
    timed("pipeline", report, [None] * 10)
    queue = re.findall(r'data-id="(.+?)" data-wording="(.+?)"', timed("review queue", f"{report}/review", [None] * 10))
    reviews = [{"id": text, "wording": wording, "reviewed_label": "B1"} for text, wording in queue]
    timed("saving a review", f"{report}/reviews", reviews)
    bench.add(1000, 365, 1)
    bench.step("ingest")
    start = time.perf_counter()
    timed("pipeline, while a changed store is counted", report, [None] * 3)
    while "Counting…" in client.get(report).text:
        time.sleep(0.2)
    print(f"  the new counts show after {time.perf_counter() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--texts", type=int, default=1_000_000)
    parser.add_argument("--vectors", type=int, default=200_000)
    parser.add_argument("--pages", type=int, default=0)
    options = parser.parse_args()
    if options.texts:
        with TemporaryDirectory() as scratch:
            small, large = (
                nights(Path(scratch, str(stored)), options.model, stored) for stored in (10_000, options.texts)
            )
        print(f"A night of 1,000 takes {large / small:.2f} times as long in the larger store")
    for count in (options.vectors // 2, options.vectors) if options.vectors else ():
        with TemporaryDirectory() as scratch:
            vectors(Path(scratch), options.model, count)
    if options.pages:
        with TemporaryDirectory() as scratch:
            pages(Path(scratch), options.model, options.pages)


if __name__ == "__main__":
    main()
