"""The DAGs and operators in real Airflow, with no scheduler."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from cefrflow import samples
from cefrflow.report.overview import without_airflow
from cefrflow.runner.home import Home
from support import ROOT
from support.hub import Fault
from support.project import NAME, write
from support.waiting import wait_for

pytestmark = pytest.mark.airflow
TEXTS = ["Jag heter Sara och bor i Lund.", "Vi bor i ett gult hus.", "Det är kallt ute i dag."]


def in_airflow(project, script):
    home = Home(project.config)
    home.folder.mkdir(exist_ok=True)
    done = subprocess.run([sys.executable, "-P", "-c", script], env=home.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.rpartition("RESULT")[2].splitlines()[0])


def test_parsing_is_light_and_one_mistake_takes_no_other_dag_down(project):
    with project.config.open("w") as file:
        file.write(
            "timezone: Europe/Stockholm\npipelines:\n"
            "  good: {sources: [{hub: a/b}], annotator: vectors}\n"
            "  paused: {enabled: false, sources: [{path: in}], annotator: band}\n"
            "  bad: {sources: [{path: in}], annotator: {kind: band, modle: x}}\n"
            "  'bad name': {sources: [{path: in}], annotator: band}\n"
        )
    found = in_airflow(
        project,
        """
import json, sys
from airflow.dag_processing.dagbag import DagBag
connections = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and connections.append(event))
bag = DagBag()
heavy = {"torch", "transformers", "sklearn", "datasets", "polars", "deltalake", "huggingface_hub"} & sys.modules.keys()
dags = {name: [type(dag.timetable).__name__, dag.description] for name, dag in bag.dags.items()}
shards = bag.dags["good"].get_task("annotate")
print("RESULT", json.dumps([list(heavy), connections, bag.import_errors, dags, shards.pool, shards.queue]))
""",
    )
    heavy, connections, errors, dags, pool, queue = found
    assert (heavy, connections, errors, pool, queue) == ([], [], {}, "gpu", "gpu")
    assert dags.keys() == {"good", "paused", "bad", "bad_name.misnamed", "cefrflow_upkeep", "cefrflow.train"}
    assert (dags["good"][0], dags["paused"][0]) == ("Nights", "NullTimetable")
    assert "pipelines.bad.annotator.modle" in dags["bad"][1]


def test_the_operators_work_in_someone_else_s_dag_and_keep_xcom_small(vector_project, tmp_path):
    """A run with no date, a parent that never loads torch, and only counts in XCom."""
    vector_project.write("a.csv", [f"{TEXTS[0]} {number}" for number in range(300)])
    (tmp_path / "own").mkdir()
    example = (ROOT / "docs/operators.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "own/mine.py").write_text(example.replace("swedish_sentences", NAME))
    Home(vector_project.config).prepare()
    state, loaded_torch = in_airflow(
        vector_project,
        f"""
import json, os, runpy, sys
os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = "{tmp_path}/own"
run = runpy.run_path("{tmp_path}/own/mine.py")["dag"].test(logical_date=None)
print("RESULT", json.dumps([run.state, "torch" in sys.modules]))
""",
    )
    assert (state, loaded_torch, len(vector_project.rows())) == ("success", False, 300)
    with closing(sqlite3.connect(Home(vector_project.config).database)) as database:
        values = [value for (value,) in database.execute("select value from xcom_v2")]
    assert len(values) >= 5
    assert max(map(len, values)) < 1000
    assert "Sara" not in str(values)


def test_a_sql_source_is_read_through_its_connection(project, tmp_path):
    with closing(sqlite3.connect(tmp_path / "school.db")) as database, database:
        database.execute("create table answers (nr integer, svar text, dag date)")
        database.executemany(
            "insert into answers values (?, ?, ?)", [(n, text, f"2026-03-0{n + 1}") for n, text in enumerate(TEXTS)]
        )
    source = {"sql": "select * from answers where svar like '%.'", "connection": "lms"}
    project.configure(sources=[source], columns={"id": "nr", "text": "svar", "date": "dag"})
    assert "no Airflow connection lms" in project.cli("check", check=False).stdout
    Home(project.config).airflow(
        "connections", "add", "lms", "--conn-type", "sqlite", "--conn-host", str(tmp_path / "school.db")
    )
    said = project.cli("run", NAME, "--from", "2026-03-02", "--to", "2026-03-03").stdout
    assert "3 new" in said
    assert [(row["id"], row["text"], row["source"]) for row in project.rows()] == [
        ("1", TEXTS[1], "database"),
        ("2", TEXTS[2], "database"),
    ]


def test_a_cursor_that_gives_dicts_gives_the_same_rows(project, tmp_path):
    rows = in_airflow(
        project,
        f"""
import json, pathlib, sqlite3, types
from cefrflow.operators.queries import _spool
database, spool = sqlite3.connect(":memory:"), pathlib.Path("{tmp_path}/rows.jsonl")
database.row_factory = lambda cursor, row: {{name: cell for (name, *_), cell in zip(cursor.description, row)}}
_spool(types.SimpleNamespace(get_conn=lambda: database), "select 7 as nr, 'Hej.' as text", spool)
print("RESULT", spool.read_text())
""",
    )
    assert rows == {"nr": 7, "text": "Hej."}


def test_a_task_that_is_killed_leaves_no_temporary_file(project, hub, tmp_path):
    project.configure(publish={"repo": "school/levels"}).write("a.csv", TEXTS)
    project.ingest()
    project.compute()
    hub.faults.append(Fault("/commit/", hang=60))
    (temporary := tmp_path / "tmp").mkdir()
    task = f"""
from cefrflow.operators import PublishOperator, base
base.HuggingFaceHook.environment = lambda _hook: {{}}
PublishOperator(task_id="publish", pipeline="{NAME}").execute({{}})
"""
    environment = Home(project.config).environment() | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-P", "-c", task], env=environment) as parent:
        wait_for(lambda: not hub.faults, 60, 0.1)
        assert list(temporary.rglob("*.parquet"))
        parent.kill()
    wait_for(lambda: not list(temporary.glob("cefrflow*")), 20, 0.1)


def test_a_failed_run_exits_non_zero_with_the_reason_and_notifies(project, tmp_path):
    arguments = {"path": str(tmp_path / "sent"), "message": "{{ dag.dag_id }} failed"}
    project.configure(top={"notify": {"notifier": "support.notifier.FileNotifier", "arguments": arguments}})
    project.write("a.csv", f"Sara Berg,{TEXTS[0]}\n")
    done = project.cli("run", NAME, check=False, env={"PYTHONPATH": str(ROOT / "tests")})
    assert done.returncode == 1
    assert "gate failed: 1 of the 1 rows" in done.stderr
    assert (tmp_path / "sent").read_text() == f"{NAME} failed"
    log = (Home(project.config).logs / "cli.log").read_text()
    assert "No column is called text" in log
    assert "Sara" not in log


def test_the_training_dag_makes_a_calibrated_model_that_a_pipeline_then_uses(project, hub):
    rows = [{"svar": row["text"], "label": row["label"]} for row in samples.read("swedish")]
    write(project.folder / "labelled/a.csv", rows)
    Home(project.config).prepare()
    form = {
        "kind": "features",
        "base": "none",
        "sources": ["labelled"],
        "text_column": "svar",
        "name": "mine",
        "push": "lab/mine",
    }
    state, loaded = in_airflow(
        project,
        f"""
import json, sys
from cefrflow.dags.factory import build_dags
run = build_dags()["dag_cefrflow.train"].test(run_conf={form!r})
print("RESULT", json.dumps([run.state, list({{"torch", "sklearn"}} & sys.modules.keys())]))
""",
    )
    assert (state, loaded) == ("success", [])
    assert "calibration.json" in hub.repos["models", "lab/mine"].files
    project.configure(annotator={"kind": "features", "model": "./models/mine"}).write("a.csv", TEXTS)
    project.run()
    assert project.column("calibrated") == [True] * 3


def test_a_shard_s_process_sees_only_a_gpu_that_is_free(project, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    seen = in_airflow(
        project,
        f"""
import json
from cefrflow.runner.gpu_seats import least_busy_gpu
from cefrflow.operators import AnnotateOperator, GateOperator, base
base.HuggingFaceHook.environment = lambda _hook: {{}}
base.WorkerOperator._run_child = lambda _self, _request, environment: environment["CUDA_VISIBLE_DEVICES"]
shard = {{"annotator": "default"}}
steps = AnnotateOperator(task_id="a", pipeline="{NAME}", shard=shard), GateOperator(task_id="g", pipeline="{NAME}")
with least_busy_gpu():
    print("RESULT", json.dumps([step.execute({{}}) for step in steps]))
""",
    )
    assert seen == ["5", "4,5"]


def test_a_failed_branch_fails_the_run_and_the_others_publish_and_announce_only_commits(project, gemma):
    annotators = {"levels": project.settings["annotator"], "gemma": {"kind": "vectors", "model": "./gone"}}
    follower = project.beside("follower", triggered_by=[f"cefrflow/{NAME}", "s3://school/export"])
    project.others["follower"] = follower.settings
    project.configure(annotators=annotators).write("a.csv", TEXTS)
    Home(project.config).prepare()
    runs, timetable = in_airflow(
        project,
        f"""
import json
from cefrflow.dags.factory import build_dags
dags = build_dags()
runs = [dags["dag_{NAME}"].test(logical_date=None) for _ in range(2)]
states = [[run.state, {{task.task_id: task.state for task in run.get_task_instances()}}] for run in runs]
print("RESULT", json.dumps([states, type(dags["dag_follower"].timetable).__name__]))
""",
    )
    watched = ("levels.gate", "gemma.plan", "publish", "announce")
    assert [(state, *map(tasks.get, watched)) for state, tasks in runs] == [
        ("failed", "success", "failed", "failed", "success"),
        ("failed", "success", "failed", "failed", "skipped"),
    ]
    assert (project.column(config="levels"), project.rows("gemma"), timetable) == (
        sorted(TEXTS),
        [],
        "AssetOrTimeSchedule",
    )
    (errors,) = {run.error for run in without_airflow(project.pipeline).runs}
    assert errors.startswith("gemma plan: There is no model folder")


def test_a_run_does_the_days_of_an_interval_only_if_someone_gave_it(project):
    given = [
        ("03-01T00:00+01:00", "03-02T00:00+01:00"),
        ("03-01T00:00+01:00", "03-03T23:59+01:00"),
        ("03-01T00:00+09:00", "03-02T00:00+09:00"),
        ("03-01T00:00-08:00", "03-02T00:00-08:00"),
        ("03-01T14:00+01:00", "03-01T15:00+01:00"),
    ]
    ours, plain = in_airflow(
        project,
        f"""
import json, pendulum
from types import SimpleNamespace as Some
from airflow.sdk import CronDataIntervalTimetable
from cefrflow.operators.days import days_of_run
from cefrflow.plugins.timetable import Nights
ZONE, NOW = "Europe/Stockholm", pendulum.parse("2026-03-02T09:00+01:00")
def days(timetable, ends):
    interval = dict(zip(("data_interval_start", "data_interval_end"), (pendulum.parse("2026-" + end) for end in ends)))
    run = Some(run_type="manual", logical_date=NOW, run_after=NOW, **interval)
    return days_of_run(dict(dag=Some(timetable=timetable("0 0 * * *", ZONE)), dag_run=run, **interval), ZONE)
print("RESULT", json.dumps([[days(each, ends) for ends in {given!r}] for each in (Nights, CronDataIntervalTimetable)]))
""",
    )
    first = ["2026-03-01"] * 2
    assert ours == [first, ["2026-03-01", "2026-03-03"], first, first, first]
    assert plain == [[None, None], *ours[1:]]  # that timetable makes the first one up by itself
