"""A live scheduler started by `cefrflow up`. CEFRFLOW_BACKFILL_DAYS=30 runs the long version."""

import json
import os
import socket
import subprocess
import time
from datetime import date, timedelta

import httpx2
import numpy as np
import psutil
import pytest

from cefrflow import samples
from cefrflow.deployment.home import Home
from support.hub import TOKEN
from support.project import CEFRFLOW, NAME, Project, read_dataset

pytestmark = pytest.mark.airflow
DAYS = [
    str(date(2026, 3, 1) + timedelta(number)) for number in range(int(os.environ.get("CEFRFLOW_BACKFILL_DAYS", "3")))
]
TEXTS = [row["text"] for row in samples.read("swedish")]
REPO = "school/levels"


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(1)
    return found


class Live:
    def __init__(self, project, server, url):
        self.server, self.home = server, Home(project.config)
        self.api = httpx2.Client(base_url=f"{url}/api/v2", trust_env=False, timeout=60)
        login = {"username": "admin", "password": json.loads(self.home.passwords.read_text())["admin"]}
        self.anonymous_status = self.api.get("/dags").status_code
        self.api.headers["Authorization"] = (
            f"Bearer {self.api.post(f'{url}/auth/token', json=login).json()['access_token']}"
        )

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def finished(self, run_type, count=1):
        def ended():
            runs = (
                self.api.get(f"/dags/{NAME}/dagRuns", params={"run_type": run_type, "limit": 100})
                .json()
                .get("dag_runs", [])
            )
            return len(runs) >= count and all(run["state"] in ("success", "failed") for run in runs) and runs

        runs = wait_for(ended, 300 + 40 * count)
        assert {run["state"] for run in runs} == {"success"}, f"see {self.home.logs}"
        return runs

    def tasks(self, run):
        found = self.api.get(f"/dags/{NAME}/dagRuns/{run['dag_run_id']}/taskInstances").json()["task_instances"]
        return {task["task_id"]: task for task in found}


@pytest.fixture
def live(project, hub):
    """The token is in an Airflow connection, and nowhere else."""
    project.configure(columns={"date": "dag"}, publish={"repo": REPO}, top={"timezone": "Europe/Stockholm"})
    project.write("first.csv", [{"text": text, "dag": "2026-01-01"} for text in TEXTS[:3]])
    home = Home(project.config)
    home.prepare()
    home.airflow("connections", "add", "huggingface_default", "--conn-type", "huggingface", "--conn-password", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "HF_TOKEN"} | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [CEFRFLOW, "up", "--port", str(port)], cwd=project.folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert any("is ready" in line for line in server.stdout)
            yield Live(project, server, f"http://127.0.0.1:{port}")
        finally:
            family = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
            server.terminate()
    assert server.returncode == 0
    assert [process for process in psutil.wait_procs(family, timeout=20)[1] if process.status() != "zombie"] == []


def test_nights_and_a_backfill_under_a_live_scheduler(live, project, hub, prototype, tmp_path, load_dataset):
    (night,) = live.finished("scheduled")
    repo = hub.dataset(REPO)
    assert sorted(load_dataset(REPO)["text"]) == sorted(TEXTS[:3])
    assert (live.tasks(night)["annotate"]["pool"], live.tasks(night)["annotate"]["queue"]) == ("gpu", "gpu")

    family = psutil.Process(live.server.pid).children(recursive=True)
    pids = {process.pid for process in family}
    listening = [found.laddr.ip for found in psutil.net_connections() if found.pid in pids and found.status == "LISTEN"]
    assert (set(listening), live.anonymous_status) == ({"127.0.0.1"}, 401)

    results = project.store.results().version
    live.post(f"/dags/{NAME}/dagRuns", logical_date=None)
    (second,) = live.finished("manual")
    assert live.tasks(second)["annotate"]["state"] == "skipped"
    assert (len(repo.history), project.store.results().version) == (2, results)

    history = [{"text": TEXTS[3 + 2 * number + row], "dag": day} for number, day in enumerate(DAYS) for row in range(2)]
    project.write("history.csv", [*history, {"text": TEXTS[-1], "dag": "2026-02-28"}])
    midnights = {"from_date": f"{DAYS[0]}T00:00:00+01:00", "to_date": f"{DAYS[-1]}T12:00:00+01:00"}
    live.post("/backfills", dag_id=NAME, run_backwards=True, **midnights)
    backfills = live.finished("backfill", len(DAYS))
    assert len(repo.history) == 3
    assert live.tasks(backfills[0])["plan"]["priority_weight"] < live.tasks(night)["annotate"]["priority_weight"]

    at_once = Project(tmp_path / "at-once", "prototype", prototype, columns={"date": "dag"})
    at_once.write("history.csv", history)
    at_once.run()
    ours = [row for row in read_dataset(repo.save(tmp_path / "copy")) if str(row["day"]) != "2026-01-01"]
    assert [(row["id"], row["day"]) for row in ours] == [(row["id"], row["day"]) for row in at_once.rows()]
    np.testing.assert_allclose(
        [row["probabilities"] for row in ours], [row["probabilities"] for row in at_once.rows()], atol=1e-4
    )

    logs = "".join(path.read_text(errors="ignore") for path in live.home.logs.rglob("*.log"))
    assert "uploaded_bytes" in logs
    assert not any(secret in logs for secret in (TOKEN, "svart hund"))
    said = project.cli("status", env={"HF_TOKEN": ""}).stdout
    assert "pending    1: 2026-02-28" in said
    assert f"{3 + len(history)} in {REPO}" in said
