"""The pipeline's own costs at scale, with each step in its own process as under Airflow.

    python benchmarks/store.py MODEL [--texts 10000000] [--vectors 1000000] [--pages 0]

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
from cefrflow.config.loading import load_config
from cefrflow.corpus.corpus import Corpus
from cefrflow.models.loaded import Scores
from cefrflow.results.compute import commit_results
from cefrflow.results.plan import still_pending
from cefrflow.results.snapshot import Snapshot
from cefrflow.runner.home import Home
from cefrflow.store.spool import in_order
from cefrflow.store.store import Store

SENTENCES = [row["text"] for row in samples.read("swedish")]
CEFRFLOW = Path(sys.executable).with_name("cefrflow")
ROWS_IN_A_FILE = 1_000_000
FIRST_DAY = date(2025, 1, 1)


class Bench:
    def __init__(self, folder: Path, annotator: dict[str, str], enabled: bool = True) -> None:
        self.folder, self.config, self.count = folder, folder / "cefrflow.yaml", 0
        self.taken: list[tuple[str, float, float]] = []
        (folder / "inbox").mkdir(parents=True)
        self.settings = {"enabled": enabled, "sources": [{"path": "inbox"}], "annotator": annotator}
        self.configure(columns={"date": "day", "learner": "learner"})

    def configure(self, **settings: Any) -> None:
        self.settings |= settings
        self.config.write_text(json.dumps({"pipelines": {"bench": self.settings}}))
        self.pipeline = load_config(self.config).pipeline("bench")

    def add(self, count: int, first_day: int, days: int) -> None:
        for first in range(self.count, self.count + count, ROWS_IN_A_FILE):
            numbers = range(first, min(first + ROWS_IN_A_FILE, self.count + count))
            rows = {
                "text": [f"{SENTENCES[number % len(SENTENCES)]} {number}" for number in numbers],
                "day": [FIRST_DAY + timedelta(first_day + number % days) for number in numbers],
                "learner": [f"learner {number % 5000}" for number in numbers],
            }
            pl.DataFrame(rows).write_csv(path := self.folder / f"inbox/{first}.csv")
            os.utime(path, (0, 0))
        self.count += count

    def invent_results(self, width: int) -> None:
        """In commits of as many as two cores grade in 30 s."""
        planned = self.step("plan", alone=True)
        corpus, branch, chance = Corpus(Store(self.pipeline)), self.pipeline.branch(), np.random.default_rng(0)
        (shard,) = planned["shards"]
        pending = still_pending(Snapshot.of(corpus, branch, shard["fingerprint"]), [shard])
        for inputs in (some for share in in_order(pending, "input") for some in share.iter_slices(14_000)):
            count = inputs.height
            raw = chance.standard_normal((count, width), np.float32)
            scores = Scores(list(range(count)), raw, [20] * count, [[]] * count)
            commit_results(corpus.store, branch.annotator, shard, inputs["input"].to_list(), [scores])

    def fill(self, count: int, width: int) -> None:
        """A first night, but for the model."""
        self.add(count, 0, 365)
        self.step("ingest")
        self.invent_results(width)
        self.step("gate")
        self.step("publish")
        self.report("first night, with invented results")

    def step(self, step: str, **arguments: Any) -> Any:
        request = {"step": step, "config": str(self.config), "pipeline": "bench", "arguments": arguments}
        said, log = self.timed(step, [sys.executable, "-m", "cefrflow.runner.worker"], json.dumps(request))
        outcome = json.loads(said.splitlines()[-1])
        assert "result" in outcome, (outcome, log)
        return outcome["result"]

    def timed(self, name: str, command: list[Any], request: str = "") -> tuple[str, str]:
        """Notes its seconds from start to exit, and its peak memory with its children's. Returns its two outputs."""
        start, peak = time.perf_counter(), 0
        with TemporaryFile("w+") as said, TemporaryFile("w+") as log:
            with psutil.Popen(command, stdin=subprocess.PIPE, stdout=said, stderr=log, text=True) as worker:
                print(request, file=worker.stdin, flush=True)
                while worker.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        peak = max(peak, sum(each.memory_info().rss for each in (worker, *worker.children())))
                    time.sleep(0.02)
            self.taken.append((name, time.perf_counter() - start, peak / 1e9))
            said.seek(0)
            log.seek(0)
            assert not worker.returncode, log.read()
            return said.read(), log.read()

    def report(self, name: str) -> float:
        """Of the steps since the last report. Returns their seconds."""
        taken, self.taken = self.taken, []
        total, parts = (
            sum(seconds for _, seconds, _ in taken),
            ", ".join("{} {:.1f} s {:.2f} GB".format(*each) for each in taken),
        )
        print(f"  {name}: {total:.1f} s ({parts})", flush=True)
        return total

    def night(self, name: str) -> float:
        ingested, shards = self.step("ingest"), self.step("plan")["shards"]
        for shard in shards:
            self.step("annotate", shard=shard)
        self.step("gate", ingested=ingested, shards=shards)
        return self.report(f"{name}, uploading {self.step('publish')['uploaded_bytes']:,} bytes")


def nights(folder: Path, model: Path, stored: int) -> float:
    """Returns the median of three nights with 1,000 new texts."""
    print(f"{stored:,} stored texts over 365 days")
    bench = Bench(folder, {"kind": "prototype", "model": str(model.absolute())})
    bench.fill(stored, 6)
    bench.night("nothing new")
    seconds = []
    for day in (365, 366, 367):
        bench.add(1000, day, 1)
        seconds.append(bench.night("1,000 new"))
    bench.add(1000, 200, 1)
    bench.night("1,000 late, for a finished month")
    bench.step("upkeep")
    bench.report("upkeep")
    bench.timed("forget", [CEFRFLOW, "forget", "--learner", "learner 7", "--config", bench.config])
    bench.report("erasing a learner, who has one text in 5,000")
    bench.add(1000, 368, 1)
    bench.night("1,000 new, after that")
    return float(np.median(seconds))


def vectors(folder: Path, model: Path, count: int) -> None:
    print(f"{count:,} shuffled vectors of 2304")
    Bench(folder, {"kind": "vectors", "model": str(model.absolute())}).fill(count, 2304)


def pages(folder: Path, model: Path, stored: int) -> None:
    bench = Bench(folder, {"kind": "prototype", "model": str(model.absolute())}, enabled=False)
    bench.fill(stored, 6)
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

    headers = {"X-Requested-With": "cefrflow", "Accept": "text/html"}

    def timed(name: str, path: str, bodies: list[Any]) -> str:
        ask = {"method": "POST" if bodies[0] else "GET", "url": path, "headers": headers}
        answers = [client.request(**ask, json=body).raise_for_status() for body in bodies]
        seconds = [answer.elapsed.total_seconds() for answer in answers]
        print(f"  {name}: median {np.median(seconds):.2f} s, slowest of {len(seconds)} {max(seconds):.2f} s")
        return answers[-1].text

    timed("overview", "/cefrflow/", [None] * 10)
    timed("pipeline", report, [None] * 10)
    queue = re.findall(r'data-id="(.+?)" data-wording="(.+?)"', timed("review queue", f"{report}/review", [None] * 10))
    reviews = [{"id": text, "wording": wording, "reviewed_label": "B1"} for text, wording in queue]
    timed("saving a review", f"{report}/reviews", reviews)
    timed("my reviews", f"{report}/review/mine", [None] * 10)
    for terms in ({"words": "gult hus"}, {"words": "nowhere"}, {"learner": "learner 7"}, {"day": "2025-03-01"}):
        timed(f"search for {terms}", f"{report}/review/search", [terms] * 5)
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
    parser.add_argument("--texts", type=int, default=10_000_000)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--pages", type=int, default=0)
    options = parser.parse_args()
    if options.texts:
        with TemporaryDirectory() as scratch:
            small, large = (
                nights(Path(scratch, str(stored)), options.model, stored) for stored in (10_000, options.texts)
            )
        print(f"A night of 1,000 takes {large / small:.2f} times as long in the larger store")
    if options.vectors:
        with TemporaryDirectory() as scratch:
            vectors(Path(scratch), options.model, options.vectors)
    if options.pages:
        with TemporaryDirectory() as scratch:
            pages(Path(scratch), options.model, options.pages)


if __name__ == "__main__":
    main()
