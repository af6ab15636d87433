"""The whole of docker-compose.yaml, on three machines that share no disk."""

import shutil
from contextlib import suppress

import numpy as np
import psutil
import pytest
import yaml

from cefrflow import samples
from support.airflow_api import AirflowApi
from support.programs import require
from support.project import NAME, Project, read_dataset, write
from support.waiting import wait_for

pytestmark = pytest.mark.airflow
DAYS = ["2026-03-01", "2026-03-02"]
ROWS = [{"text": row["text"], "dag": DAYS[number % 2]} for number, row in enumerate(samples.read("swedish"))]
# A lost worker's shard waits five minutes to be missed and two more to be retried. Only these waits are cut.
IMPATIENT = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "25",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",  # tonight's run would leave the backfill nothing to do
}
RETRY_AT_ONCE = "import datetime\ndef task_policy(task):\n    task.retry_delay = datetime.timedelta()\n"


def is_annotating(machine, service):
    for process in machine.processes(service):
        with suppress(psutil.Error):
            if "cefrflow.runner.worker" in process.cmdline():
                return True
    return False


def listening_addresses(*machines):
    pids = {process.pid for machine in machines for name in machine.started for process in machine.processes(name)}
    return {found.laddr.ip for found in psutil.net_connections() if found.pid in pids and found.status == "LISTEN"}


def test_two_workers_split_a_backfill_and_one_is_killed(machine, variables, prototype, tmp_path):
    require("initdb", "postgres", "pg_isready", "redis-server", "redis-cli", "weed", "wget")
    write(tmp_path / "policy/airflow_local_settings.py", RETRY_AT_ONCE)
    main = machine("main", IMPATIENT | {"PYTHONPATH": str(tmp_path / "policy")}, CEFRFLOW_GPU_SLOTS="2")
    doomed, survivor = (machine(name, CEFRFLOW_MAIN="127.0.0.1") for name in ("doomed", "survivor"))
    pipeline = {
        "sources": [{"path": "inbox/swedish"}],
        "columns": {"date": "dag"},
        "annotator": {"kind": "prototype", "model": "models/swedish", "precision": "fp32"},
        "shard_size": 30,
        "publish": {"folder": "dataset"},
    }
    config = yaml.safe_load(main.config.read_text()) | {"pipelines": {NAME: pipeline}}
    for each in (main, doomed, survivor):
        each.config.write_text(yaml.safe_dump(config))
    write(main.deployment / "inbox/swedish/history.csv", ROWS)
    shutil.copytree(prototype, main.deployment / "models/swedish")

    main.start("s3", "redis", "postgres")
    main.wait_until_healthy("postgres", "redis", "s3")
    main.run("init")
    main.start("api-server", "scheduler", "dag-processor", "worker")
    doomed.start("cpu-worker")
    survivor.start("cpu-worker")
    main.wait_until_healthy("api-server")
    api = AirflowApi(
        f"http://127.0.0.1:{variables['CEFRFLOW_PORT']}", main.services["init"]["environment"]["ADMIN_PASSWORD"]
    )
    assert (api.anonymous_status, api.get("/pools/gpu")["slots"]) == (401, 2)
    rights = api.client.get(f"{api.url}/auth/fab/v1/roles", params={"limit": 20}).json()["roles"]
    (reviewer,) = (
        {right["resource"]["name"] for right in role["actions"]} for role in rights if role["name"] == "Reviewer"
    )
    assert ("Plugins" in reviewer, "Connections" in reviewer) == (True, False)
    wait_for(lambda: "dag_id" in api.get(f"/dags/{NAME}"))
    main.wait_until_healthy("scheduler", "dag-processor")
    doomed.wait_until_healthy("cpu-worker")
    assert listening_addresses(main, doomed, survivor) == {"127.0.0.1"}

    api.post("/backfills", dag_id=NAME, from_date=f"{DAYS[0]}T00:00:00Z", to_date=f"{DAYS[-1]}T12:00:00Z")
    # It leaves a log in its own folder for each shard that it takes.
    wait_for(lambda: len(list(doomed.deployment.glob("logs/dag_id=*/**/*.log"))) > 1, pause=0.2)
    wait_for(lambda: is_annotating(doomed, "cpu-worker"), pause=0.1)
    doomed.kill("cpu-worker")
    runs = api.finished("backfill", len(DAYS))

    shards = [task for run in runs for task in api.task_instances(run) if task["task_id"] == "annotate"]
    assert [(shard["pool"], shard["queue"]) for shard in shards] == [("gpu", "gpu")] * 4
    retried = max(shards, key=lambda shard: shard["try_number"])
    assert retried["try_number"] > 1
    for remote in (doomed, survivor):
        assert any("hardware" in log.read_text() for log in remote.deployment.glob("logs/**/*.log"))
        assert not [*remote.deployment.glob("inbox/*/*"), *remote.deployment.glob("models")]
    log = f"/dags/{NAME}/dagRuns/{retried['dag_run_id']}/taskInstances/annotate/logs/{retried['try_number']}"
    wait_for(lambda: "hardware" in str(api.get(log, map_index=retried["map_index"])), 60)

    alone = Project(tmp_path / "alone", "prototype", main.deployment / "models/swedish", columns={"date": "dag"})
    alone.write("history.csv", ROWS)
    alone.run()
    ours, theirs = read_dataset(main.deployment / "dataset"), alone.rows()
    assert len(ours) == len(ROWS)
    for name in theirs[0]:
        columns = [[row[name] for row in rows] for rows in (ours, theirs)]
        if name == "probabilities" or isinstance(theirs[0][name], float):
            np.testing.assert_allclose(*columns, atol=1e-4, rtol=0)
        else:
            assert columns[0] == columns[1], name
    assert f"{len(ROWS)} in " in main.run("cli", "status")
