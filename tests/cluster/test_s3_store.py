"""The store on the compose file's S3 server."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import httpx2
import polars as pl
import pytest

from cefrflow.errors import ModelError
from cefrflow.hub.client import Outpaced
from cefrflow.privacy.forget import forget
from cefrflow.publishing import lease
from cefrflow.results.compute import annotate
from cefrflow.results.plan import plan
from cefrflow.store.table import retrying
from support import ROOT
from support.programs import require
from support.project import NAME, Project, read_dataset
from support.site import OWN_PAGE, under_fab
from support.waiting import wait_for

TEXTS = ["Hej på dig.", "Vi bor i ett gult hus."]
ON_S3 = {"store": "s3://cefrflow/store"}


@pytest.fixture
def s3(machine, monkeypatch):
    require("weed", "wget")
    main = machine("main")
    main.start("s3")
    main.wait_until_healthy("s3")
    for name, value in main.environment("cli").items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    bucket = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    bucket.mkdir("cefrflow")
    assert httpx2.get(f"{main.environment('cli')['AWS_ENDPOINT_URL']}/cefrflow", trust_env=False).status_code == 403
    yield bucket
    fsspec.get_filesystem_class("s3").clear_instance_cache()


def test_writers_that_race_lose_no_commit(s3, project):
    """It holds only on a server whose conditional writes are atomic."""
    store = project.configure(top=ON_S3).store
    ids = [str(number) for number in range(16)]

    def append(value):
        retrying(lambda: store.erased().append(pl.DataFrame({"kind": ["id"], "value": [value]})))

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(append, ids))
    assert sorted(store.erased().scan().collect()["value"], key=int) == ids


def test_the_documented_move_to_s3_keeps_ids_results_and_erasures(s3, project):
    project.configure(columns={"learner": "elev"}, publish={"folder": "dataset"})
    project.write("a.csv", [{"text": text, "elev": name} for text, name in zip(TEXTS, ("Sara", "Omar"), strict=True)])
    project.run()
    forget(project.pipeline, learners=["Omar"])
    before = project.rows()
    (line,) = (line for line in (ROOT / "docs/deployment.md").read_text().splitlines() if "s3fs" in line)
    subprocess.run([sys.executable, "-c", shlex.split(line)[-1]], cwd=project.folder, check=True)
    shutil.rmtree(project.folder / "data")
    project.configure(top=ON_S3, publish={"folder": "elsewhere"}).write("b.csv", (project.inbox / "a.csv").read_bytes())
    project.run()
    assert (project.rows(), project.computed, project.ingested["refused"]) == (before, 0, 1)


def test_a_model_folder_reaches_a_worker_that_lacks_it(s3, project, prototype, model_copies):
    def copies():
        in_store = {path.split("/")[-2] for path in s3.find(f"cefrflow/store/{NAME}/models")}
        return in_store, {folder.name for folder in model_copies.glob("cefrflow/*/*")}

    folder = shutil.copytree(prototype, project.folder / "model")
    project.configure(top=ON_S3, annotator={"model": "./model"}).write("a.csv", TEXTS)
    project.ingest()
    (shard,) = plan(project.pipeline)["shards"]
    away = folder.rename(project.folder / "away")
    project.configure(annotator={"calibration": "on-another-machine.json"})
    assert annotate(project.pipeline, shard)["texts"] == 2
    first, cached = copies()
    assert (len(first), cached) == (2, first)  # the head and its base

    project.configure(annotator={"calibration": None})
    (away.rename(folder) / "notes.txt").write_text("retrained")
    (shard,) = plan(project.pipeline)["shards"]
    s3.pipe_file(*s3.glob(f"cefrflow/store/{NAME}/models/*/notes.txt"), b"caught halfway")
    with pytest.raises(ModelError, match="changed while it was copied"):
        annotate(project.pipeline, shard)
    project.compute()
    second, cached = copies()
    assert (project.computed, len(second), len(first & second), cached) == (2, 2, 1, second)


def test_machines_that_commit_to_one_folder_at_once_take_turns(s3, project, prototype, tmp_path):
    """Each finds the folder empty. One becomes its owner, and the others leave nothing behind."""
    machines = [
        Project(tmp_path / str(number), "prototype", prototype, publish={"folder": "s3://cefrflow/dataset"})
        for number in range(3)
    ]
    for number, machine in enumerate(machines):
        machine.write("a.csv", [f"Maskin {number}."])
        machine.ingest()
        machine.compute()
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda each: each.step("publish", env={"TMPDIR": str(each.folder)}), machines))
    (winner,) = (number for number, outcome in enumerate(outcomes) if "result" in outcome)
    assert sum("cefrflow adopt" in outcome.get("error", "") for outcome in outcomes) == 2
    s3.get("cefrflow/dataset/", f"{tmp_path}/copy/", recursive=True)
    assert [row["text"] for row in read_dataset(tmp_path / "copy")] == [f"Maskin {winner}."]
    assert len(list((tmp_path / "copy").rglob("*.parquet"))) == 1


def test_a_lease_has_one_holder_and_passes_on_only_when_that_one_is_silent(s3, monkeypatch):
    monkeypatch.setattr(lease, "_SILENT_SECONDS", 2)
    inside, most = [], []

    def hold(seconds):
        with lease.Lease(fsspec.filesystem("s3", skip_instance_cache=True), "cefrflow/turns") as held:
            inside.append(held)
            time.sleep(seconds)
            held.require_held()
            most.append(len(inside))
            inside.remove(held)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold, [3, *[0.05] * 11]))
    assert most == [1] * 12

    with lease.Lease(s3, "cefrflow/turns") as suspended:
        suspended._done.set()
        hold(0)
        with pytest.raises(Outpaced):
            suspended.require_held()


@pytest.mark.airflow
def test_two_teachers_review_at_once(s3, project):
    project.configure(top=ON_S3, publish={"folder": "dataset"}).write(
        "a.csv", [f"Jag har {n} katter." for n in range(30)]
    )
    project.run()

    def teach(name, label):
        client, home = site.client(name), f"/cefrflow/pipelines/{NAME}"
        shown = wait_for(lambda: re.findall(r'data-id="(.+?)" data-wording="(.+?)"', client.get(f"{home}/review").text))
        for key, wording in shown[:4]:
            body = {"id": key, "wording": wording, "reviewed_label": label}
            client.post(f"{home}/reviews", json=body, headers=OWN_PAGE).raise_for_status()
        return [key for key, _ in shown]

    with under_fab(project) as site, ThreadPoolExecutor(2) as teachers:
        maja, omar = teachers.map(teach, ["maja", "omar"], ["A2", "C1"])
    project.run()
    assert len({*maja, *omar}) == 20
    reviewed = {row["id"]: row["reviewed_label"] for row in project.rows() if row["reviewed_label"]}
    assert reviewed == dict.fromkeys(maja[:4], "A2") | dict.fromkeys(omar[:4], "C1")
