"""Sources, the store and the dataset on a loopback S3."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import boto3
import fsspec
import pytest
from moto.server import ThreadedMotoServer

from cefrflow.privacy.forget import forget
from cefrflow.report.overview import without_airflow
from cefrflow.report.summary import saved_summary
from cefrflow.report.verdict import verdicts_on
from cefrflow.runner.upkeep import upkeep
from cefrflow.store.journal import Entry, Journal
from support.project import read_dataset, write
from support.reviewing import review


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket="school")
    server.stop()


def test_nights_erasure_and_upkeep_on_s3(project, bucket, tmp_path):
    def published(copy):
        fsspec.filesystem("s3", skip_instance_cache=True).get(
            "school/store/nightly/dataset/", f"{tmp_path / copy}/", recursive=True
        )
        return [(str(row["day"]), row["text"]) for row in read_dataset(tmp_path / copy)]

    project.configure(
        top={"store": "s3://school/store"}, sources=[{"path": "s3://school/in/{day}"}], columns={"learner": "elev"}
    )
    assert project.run()["rows"] == 0
    bucket.put_object(Key="in/2026-03-01/a.csv", Body="text,elev\nHej på dig.,Sara\n".encode())
    project.run()
    bucket.put_object(Key="in/2026-03-01/a.csv", Body="text,elev\nHej på dig.,Sara\nGod dag.,Omar\n".encode())
    project.run()
    assert sorted(published("first")) == [("2026-03-01", "God dag."), ("2026-03-01", "Hej på dig.")]
    journal, now = Journal(project.pipeline), datetime.now(UTC)
    assert journal.latest_runs(1) == []
    journal.add(Entry(run_id="manual__1", step="publish", started=now, ended=now))
    review(project, "Hej på dig.", "A1")
    assert verdicts_on(without_airflow(project.pipeline))[0].headline == "1 review waiting to be published"
    assert forget(project.pipeline, learners=["Sara"]).source_files == ["s3://school/in/2026-03-01/a.csv"]
    assert (saved_summary(project.pipeline), project.store.reviews().files) == (None, [])
    upkeep(project.pipeline)
    assert published("second") == [("2026-03-01", "God dag.")]
    assert (project.run()["commit"], project.ingested["files"], project.computed) == (None, 0, 0)


def test_a_profile_serves_reads_as_well_as_writes(project, bucket, tmp_path, monkeypatch):
    keys = "[profile school]\naws_access_key_id = testing\naws_secret_access_key = testing\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write(tmp_path / "aws", keys)))
    monkeypatch.setenv("AWS_PROFILE", "school")
    # A library that finds no keys asks the machine's metadata service. Here that is the loopback server.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    project.configure(top={"store": "s3://school/profiled"}, publish={"folder": "out"}).write("a.csv", ["Hej på dig."])
    project.run()
    assert project.column() == ["Hej på dig."]


@pytest.mark.airflow
def test_uploading_a_task_s_log_leaves_no_event_loop_for_a_forked_task_to_break(bucket, tmp_path):
    write(tmp_path / "logs/run=a:1/1.log", "Done.")
    script = """
import threading
from cefrflow.plugins.task_logs import REMOTE_TASK_LOG as logs
logs.upload("run=a:1/1.log")
print("RESULT", [thread.name for thread in threading.enumerate()], logs.read("run=a:1/1.log")[1])
"""
    settings = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER": "s3://school/logs"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert "RESULT ['MainThread'] ['Done.']" in done.stdout, done.stderr
