"""A live scheduler started by `cefrflow up`. CEFRFLOW_BACKFILL_DAYS=30 runs the long version."""

import json
import os
import subprocess
from datetime import date, timedelta

import numpy as np
import psutil
import pytest

from cefrflow import samples
from cefrflow.runner.home import Home
from support.airflow_api import AirflowApi
from support.hub import TOKEN
from support.project import CEFRFLOW, NAME, Project, read_dataset
from support.waiting import free_port, wait_for

pytestmark = pytest.mark.airflow
DAYS = [
    str(date(2026, 3, 1) + timedelta(number)) for number in range(int(os.environ.get("CEFRFLOW_BACKFILL_DAYS", "3")))
]
TEXTS = [row["text"] for row in samples.read("swedish")]
REPO = "school/levels"


class Live(AirflowApi):
    def __init__(self, project, server, url):
        self.server, self.home = server, Home(project.config)
        super().__init__(url, json.loads(self.home.passwords.read_text())["admin"])


@pytest.fixture
def live(project, hub):
    """The token is in an Airflow connection, and nowhere else."""
    project.beside(
        "follower", sources=[{"path": "inbox/*.none"}], schedule="0 0 29 2 *", triggered_by=[f"cefrflow/{NAME}"]
    )
    project.configure(
        columns={"date": "dag"}, publish={"repo": REPO, "pseudonymize": "none"}, top={"timezone": "Europe/Stockholm"}
    )
    project.write("first.csv", [{"text": text, "dag": "2026-01-01"} for text in TEXTS[:3]])
    home = Home(project.config)
    home.prepare()
    home.airflow("connections", "add", "huggingface_default", "--conn-type", "huggingface", "--conn-password", TOKEN)
    port = free_port()
    environment = {name: value for name, value in os.environ.items() if name != "HF_TOKEN"}
    environment |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "0,1", "CEFRFLOW_DEVICE": "cpu"}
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
    def dag_processors():
        return [
            part for part in psutil.Process(live.server.pid).children() if "dag-processor" in " ".join(part.cmdline())
        ]

    (night,) = live.finished("scheduled")
    (killed,) = dag_processors()
    killed.kill()
    wait_for(lambda: not killed.is_running())
    wait_for(dag_processors)
    repo = hub.dataset(REPO)
    assert sorted(load_dataset(REPO)["text"]) == sorted(TEXTS[:3])
    assert (live.tasks(night)["annotate"]["pool"], live.tasks(night)["annotate"]["queue"]) == ("gpu", "gpu")
    assert live.get("/pools/gpu")["slots"] == 2

    family = psutil.Process(live.server.pid).children(recursive=True)
    pids = {process.pid for process in family}
    listening = [found.laddr.ip for found in psutil.net_connections() if found.pid in pids and found.status == "LISTEN"]
    assert (set(listening), live.anonymous_status) == ({"127.0.0.1"}, 401)

    results = project.results.version
    live.post(f"/dags/{NAME}/dagRuns", logical_date=None)
    (second,) = live.finished("manual")
    assert live.tasks(second)["annotate"]["state"] == "skipped"
    assert (len(repo.history), project.results.version) == (2, results)
    wait_for(lambda: live.tasks(second)["announce"]["state"] == "skipped")
    (event,) = live.get("/assets/events")["asset_events"]
    assert (event["uri"], event["extra"]["rows"]) == (f"hf://datasets/{REPO}", {"default": 3})
    wait_for(lambda: live.get("/dags/follower/dagRuns", run_type="asset_triggered", state="success")["dag_runs"])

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

    require_backfills_to_publish_or_fail(live, project, load_dataset)


def require_backfills_to_publish_or_fail(live, project, load_dataset):
    """Under the same scheduler, which takes half a minute to start."""

    def start(month, days, **options):
        span = {"from_date": f"2026-{month}-01T00:00:00+02:00", "to_date": f"2026-{month}-{days:02}T12:00:00+02:00"}
        return live.post("/backfills", dag_id=NAME, **span, **options)["id"]

    def states(month):
        runs = live.get(f"/dags/{NAME}/dagRuns", run_type="backfill", limit=100)["dag_runs"]
        return sorted(run["state"] for run in runs if f"2026-{month}-" in run["run_after"])

    def outcome(month):
        wait_for(lambda: (found := states(month)) and set(found) <= {"success", "failed"})
        return states(month)

    def published():
        return {str(day) for day in load_dataset(REPO)["day"]}

    days = ["2026-05-01", "2026-05-02", "2026-05-03", "2026-06-01", "2026-06-02", "2026-07-01"]
    project.write("summer.csv", [{"text": f"Det är {day} i dag.", "dag": day} for day in days])
    wait_for(lambda: all(each["completed_at"] for each in live.get("/backfills", dag_id=NAME)["backfills"]))
    cancelled = start("05", 3, max_active_runs=1)
    wait_for(lambda: "running" in states("05"), pause=0.2)
    live.client.put(f"/backfills/{cancelled}/cancel").raise_for_status()
    start("06", 2, max_active_runs=1)
    assert (outcome("06"), outcome("05")) == (["success"] * 2, ["failed", "failed", "success"])
    assert published() & set(days) == {"2026-05-01", "2026-06-01", "2026-06-02"}

    project.configure(annotator={"max_tokens": 50})  # the old dataset now stays, so a backfill cannot publish
    wait_for(lambda: all(each["completed_at"] for each in live.get("/backfills", dag_id=NAME)["backfills"]))
    start("07", 1)
    assert (outcome("07"), "2026-07-01" in published()) == (["failed"], False)
