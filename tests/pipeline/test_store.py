"""The store's own guarantees: who may read it, what looking does to it, and how damage shows."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pyarrow as pa
import pytest

from cefrflow.errors import StoreError, TransientError
from cefrflow.grading.calibration import Calibration
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.privacy.forget import forget
from cefrflow.report.summary import current_summary
from cefrflow.results import compute as annotate
from cefrflow.scratch import scratch_folder
from cefrflow.store.table import Table
from support.hub import Fault
from support.project import NAME, files_under, write
from support.reviewing import queued
from support.waiting import wait_for

TEXTS = ["Vi bor i ett gult hus.", "Det är kallt ute i dag."]


@pytest.fixture
def school(project):
    project.write("a.csv", TEXTS)
    project.run()
    return project


@pytest.mark.parametrize("holds_more", [False, True])
def test_other_users_cannot_read_a_store_whose_folders_were_open(school, holds_more):
    folders = [school.folder / "data", *(school.folder / "data").iterdir()]
    for folder in folders:
        folder.chmod(0o755)
    if holds_more:
        write(school.folder / "data/website/index.html", "")
    school.run()
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o755 if holds_more else 0o750, 0o750, 0o750]


@pytest.mark.slow
def test_commands_that_look_write_nothing_even_under_another_model(project, prototype, tmp_path):
    def look(is_done):
        before = files_under(project.folder)
        project.command("status")
        project.command("check")
        project.command("report", "-o", tmp_path / "report.html")
        project.command("export", NAME, "--rejects", "-o", tmp_path / "rejects.csv")
        project.command("export", NAME, "-o", tmp_path / "rows.csv", fails=None if is_done else "no results")
        assert files_under(project.folder) == before

    look(is_done=False)
    project.write("a.csv", TEXTS)
    project.run()
    look(is_done=True)
    other = shutil.copytree(prototype, tmp_path / "other")
    (other / "notes.txt").write_text("retrained")
    project.configure(annotator={"model": str(other)})
    look(is_done=False)


@pytest.mark.slow
@pytest.mark.parametrize("table", [f"{NAME}/answers", f"{NAME}/state", "_erasures/marks"])
@pytest.mark.parametrize("damage", ["junk", "empty entry", "no log", "cut data"])
def test_a_damaged_table_is_a_message_and_is_never_taken_for_an_empty_one(school, table, damage):
    forget(school.pipeline, learners=["Sara"])
    folder, before = school.folder / "data" / table, school.rows()
    if damage == "no log":
        shutil.rmtree(folder / "_delta_log")
    for file in folder.glob("*.parquet") if damage == "cut data" else sorted(folder.glob("_delta_log/*.json"))[-1:]:
        file.write_bytes(b"" if damage == "empty entry" else b"{junk")
    with pytest.raises(StoreError, match=f"{table} cannot be read"):
        school.run()
    school.command("status", fails="restore the store")
    assert school.rows() == before


def test_writers_of_the_state_lose_nothing_to_each_other(project):
    stores = [project.store for _ in range(3)]

    def count_to_four(store):
        for _ in range(4):
            store.state.update("count", lambda saved: (saved or 0) + 1)

    with ThreadPoolExecutor() as writers:
        list(writers.map(count_to_four, stores))
    assert [store.state.read("count") for store in stores] == [12] * 3


@pytest.mark.parametrize("hours", [-5, 5])
@pytest.mark.slow
def test_recomputing_does_not_depend_on_the_workers_clocks(project, monkeypatch, hours):
    project.write("a.csv", TEXTS)
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time_ns", lambda now=time.time_ns: now() + hours * 3600 * 10**9)
        project.run()
    first = project.results.scan().collect()["computed_at"].max()
    project.run(recompute=True)
    assert project.computed == project.results.scan().collect().filter(pl.col("computed_at") > first).height == 2


def test_a_model_that_was_swapped_and_put_back_while_it_loaded_stores_nothing(
    project, prototype, tmp_path, monkeypatch
):
    config = shutil.copytree(prototype, tmp_path / "model") / "config.json"
    project.configure(annotator={"model": str(config.parent)}).write("a.csv", TEXTS)
    monkeypatch.setattr(
        annotate, "fetch_model", lambda pin, *_: config.write_bytes(config.read_bytes()) and pin.checkpoints
    )
    with pytest.raises(TransientError, match="while it was loading"):
        project.run()
    assert project.results.files == []


def test_the_pages_count_what_the_dataset_marks_for_review(project, tmp_path):
    english = "The weather was lovely, so we walked all the way to the lighthouse."
    swedish = "Vi gick hela vägen till fyren, eftersom vädret var så vackert i går."
    identity = Checkpoint(project.pipeline.branch().annotator.model).identity()
    never_doubts = Calibration(kind="prototype", labels=99, temperature=1, reach=1, review_above=9, model=identity)
    never_doubts.write(tmp_path / "c.json")
    project.configure(annotator={"calibration": str(tmp_path / "c.json")}).write("a.csv", [english, swedish])
    project.run()
    assert current_summary(project.pipeline).total("needs_review") == 0
    summary = current_summary(project.configure(language="sv").pipeline)
    project.run()
    assert summary.total("needs_review") == sum(project.column("needs_review")) == 1
    assert sorted(text.graded.flags for text in queued(project)) == project.column("flags") == [[], ["other_language"]]
    assert not project.store.answers().scan().collect()["languages"].has_nulls()


def test_an_erasure_deletes_the_temporary_files_of_dead_processes_only(school, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder() as in_use:
        kept = [write(in_use / "rows", "text"), write(tmp_path / "cefrflow-demo/rows", "text")]
        abandoned = write(tmp_path / "cefrflow-scratch-killed/rows", "text")
        forget(school.pipeline, learners=["Sara"])
        assert [path.exists() for path in (*kept, abandoned)] == [True, True, False]


@pytest.mark.slow
def test_a_worker_whose_parent_dies_leaves_no_temporary_file(project, hub, tmp_path):
    project.configure(publish={"repo": "school/levels"}).write("a.csv", TEXTS)
    project.ingest()
    project.compute()
    hub.faults.append(Fault("/commit/", hang=30))
    (temporary := tmp_path / "tmp").mkdir()
    with project.start_step("publish", env={"TMPDIR": str(temporary)}) as worker:
        wait_for(lambda: not hub.faults, 60, 0.1)
        assert list(temporary.rglob("*.parquet"))
        worker.stdin.close()
    assert list(temporary.glob("cefrflow*")) == []


@pytest.mark.parametrize("most", [0, 1000])
def test_rows_are_found_by_few_keys_or_many(tmp_path, monkeypatch, most):
    monkeypatch.setattr("cefrflow.store.table._MOST_IN_A_SET", most)
    table = Table(str(tmp_path / "table"), pa.schema([("key", pa.string()), ("at", pa.int64())]), ["at"], "key")
    table.append(pl.DataFrame({"key": list(map(str, range(100))), "at": range(100)}))
    found = pl.concat(table.frames(where=table.holding([pl.Series(["3", "x"]), pl.Series(["99", None, "3"])])))
    assert found["at"].to_list() == [3, 99]
