"""What a run computes and publishes."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file, save_file

from cefrflow import samples
from cefrflow.errors import GateError, ModelError
from cefrflow.publishing import layout, notes
from cefrflow.publishing.gate import gate
from cefrflow.publishing.ordering import shuffled_order
from cefrflow.publishing.publish import publish
from cefrflow.results import compute as annotate_step
from cefrflow.results.compute import annotate
from cefrflow.results.plan import plan
from cefrflow.runner.upkeep import upkeep
from cefrflow.store.journal import Entry, Journal
from support import plain
from support.project import Project

SWEDISH = [row["text"] for row in samples.read("swedish")]


def dated(texts, day):
    return [{"text": text, "dag": f"2026-03-{day:02}"} for text in texts]


@pytest.fixture
def days(project):
    project.configure(columns={"date": "dag"})
    for day in (1, 2, 3):
        project.write(f"{day}.csv", dated(SWEDISH[day * 3 : day * 3 + 3], day))
    return project


def test_published_grades_are_the_model_s_and_a_second_night_does_nothing(project, bert, prototype, load_dataset):
    project.configure(shard_size=7).write("a.csv", SWEDISH[:20])
    assert project.run()["rows"] == 20
    dataset = load_dataset(project.dataset)
    expected = plain.probabilities(bert, plain.stored_prototypes(prototype), list(dataset["text"]))
    np.testing.assert_allclose(list(dataset["probabilities"]), expected, atol=1e-4)
    assert project.run()["commit"] is None
    assert project.computed == 0


def test_essays_are_keyed_by_question_too(tmp_path, band, qwen, essays):
    project = Project(tmp_path, "band", band)
    essay, questions = essays[0][0], [essays[1][0], essays[1][-1]]
    project.write("a.csv", [{"Prompt": question, "Essay": essay, "Overall": "6,5"} for question in questions])
    project.run()
    rows = project.rows()
    mu, _ = plain.mu_and_sigma(band, qwen, [essay] * 2, [row["question"] for row in rows])
    np.testing.assert_allclose([row["mu"] for row in rows], mu, atol=1e-4)
    assert [row["label"] for row in rows] == [6.5, 6.5]


@pytest.mark.slow
def test_vectors_are_in_the_order_of_sort_then_shuffle_across_files(vector_project, gemma, load_dataset, monkeypatch):
    monkeypatch.setattr(layout, "BYTES_PER_FILE", 16 * (4 * 64 + 250))
    vector_project.configure(columns={"id": "nr"})
    for start in (0, 30):
        rows = [{"nr": f"é{number}", "text": SWEDISH[number], "level": "A2+"} for number in range(start, start + 30)]
        vector_project.write(f"{start}.csv", rows)
        vector_project.run()
    dataset = load_dataset(vector_project.dataset)
    assert list(dataset["id"]) == list(dataset.sort("id").shuffle(seed=42)["id"])
    assert dataset.column_names == [
        "id",
        "day",
        "source",
        "model",
        "duplicate_of",
        "hidden_vector",
        "tokens",
        "flags",
        "cefr_level",
    ]
    assert (dataset.features["hidden_vector"].length, set(dataset["cefr_level"])) == (64, {"A2"})
    expected = plain.vectors(gemma, [SWEDISH[int(name[1:])] for name in dataset["id"]])
    np.testing.assert_allclose(list(dataset["hidden_vector"]), expected, atol=1e-4)
    files = list(vector_project.dataset.rglob("*.parquet"))
    assert len(files) == 4
    assert "BYTE_STREAM_SPLIT" in pq.read_metadata(files[0]).row_group(0).column(5).encodings


def test_numpy_still_shuffles_as_it_did():
    assert shuffled_order(10).tolist() == [5, 6, 0, 7, 3, 2, 4, 9, 1, 8]


def test_a_backfill_does_its_own_day_and_a_night_does_the_rest(days):
    days.run("2026-03-02", "2026-03-02")
    assert days.column() == sorted(SWEDISH[6:9])
    days.write("late.csv", dated(SWEDISH[:1], 2))
    days.run()
    assert (days.computed, len(days.rows())) == (7, 10)


def test_an_empty_day_says_which_days_hold_texts(days):
    days.ingest()
    assert "2026-03-03, 2026-03-02, 2026-03-01" in plan(days.pipeline, "2025-01-01", "2025-01-01")["note"]


def test_recompute_redoes_its_day_and_doubles_nothing(days):
    days.run()
    days.run("2026-03-01", "2026-03-01", recompute=True)
    assert (days.computed, len(days.rows())) == (3, 9)


def test_a_night_rewrites_only_the_days_that_changed(days):
    days.run()
    before = set(days.dataset.rglob("*.parquet"))
    days.write("late.csv", dated(SWEDISH[:1], 2))
    uploaded = days.run()["uploaded_bytes"]
    after = set(days.dataset.rglob("*.parquet"))
    ((gone,), (added,)) = before - after, after - before
    assert "2026-03-02" in gone.name
    assert uploaded == added.stat().st_size


@pytest.mark.slow
def test_the_old_dataset_stays_until_the_new_model_has_done_all_its_texts(days):
    days.run()
    before = days.rows()
    days.configure(annotator={"aggregation": "mean_cosine"})
    assert "old dataset stays while 6" in days.run("2026-03-01", "2026-03-01")["notes"][0]
    assert days.rows() == before
    days.run()
    assert all(new["confidence"] != old["confidence"] for new, old in zip(days.rows(), before, strict=True))
    days.configure(annotator={"aggregation": "auto"}).run()
    assert (days.computed, days.rows()) == (0, before)


@pytest.mark.slow
def test_the_fingerprint_follows_a_folder_s_contents_and_not_its_place_or_the_hardware(days, prototype, tmp_path):
    days.run()
    copy = shutil.copytree(prototype, tmp_path / "copy")
    days.configure(annotator={"model": str(copy), "device": "cpu", "batch_tokens": 50}).run()
    assert days.computed == 0
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"temperature": 20.0}))
    days.run()
    assert days.computed == 9


def test_a_shard_refuses_a_model_that_changed_since_the_plan(days):
    """Whatever a run was started with, a result is stored under what really computed it."""
    days.ingest()
    (shard,) = plan(days.pipeline)["shards"]
    with pytest.raises(ModelError, match="changed after this run was planned"):
        annotate(days.configure(annotator={"max_tokens": 20}).pipeline, shard)


def test_a_retry_resumes_from_the_last_commit(project, monkeypatch):
    monkeypatch.setattr(annotate_step, "COMMIT_SECONDS", 0)
    project.configure(annotator={"batch_tokens": 200}).write("a.csv", SWEDISH[:40])
    project.ingest()
    (shard,) = plan(project.pipeline)["shards"]
    done = []

    def crash_halfway(count):
        if sum(done) >= 20:
            raise KeyboardInterrupt
        done.append(count)

    with pytest.raises(KeyboardInterrupt):
        annotate(project.pipeline, shard, crash_halfway)
    with pytest.raises(GateError, match="neither a result nor a reject"):
        gate(project.pipeline, None, [shard])
    assert annotate(project.pipeline, shard)["texts"] == 40 - sum(done)
    assert publish(project.pipeline)["rows"] == 40


def test_an_empty_first_night_publishes_nothing(project):
    assert project.run()["notes"] == ["There is nothing to publish yet."]
    assert not list(project.dataset.rglob("*.parquet"))


def test_text_in_another_language_is_flagged_and_kept(project):
    english = "The weather was lovely, so we walked all the way to the lighthouse."
    project.configure(language="sv").write("a.csv", [SWEDISH[30], english])
    project.run()
    assert {row["text"]: row["flags"] for row in project.rows()} == {SWEDISH[30]: [], english: ["other_language"]}


def test_a_night_of_mostly_rejects_fails_but_does_not_block_the_next(project):
    project.write("good.csv", SWEDISH[:2])
    project.run()
    project.write("bad.csv", "text,kurs\n,a\n,b\n,c\nHej på dig.,d\n")
    with pytest.raises(GateError, match="3 of the 4 rows"):
        project.run()
    assert len(project.rows()) == 2
    assert project.run()["rows"] == 3


def test_a_mass_removal_is_stopped_until_it_is_allowed(project):
    project.configure(sources=[{"path": "inbox", "mirror": True}])
    file = project.write("a.csv", SWEDISH[:10])
    project.run()
    file.unlink()
    for _ in range(2):
        with pytest.raises(GateError, match="from 10 rows to 0"):
            project.run()
    assert len(project.rows()) == 10
    project.configure(gate={"max_removed": 1}).run()
    assert (project.rows(), list(project.dataset.rglob("*.parquet"))) == ([], [])


def test_too_many_sanitized_vectors_stop_the_publish(vector_project, gemma, tmp_path):
    broken = shutil.copytree(gemma, tmp_path / "broken")
    tensors = load_file(broken / "model.safetensors")
    tensors["model.embed_tokens.weight"][plain.AutoTokenizer.from_pretrained(gemma).convert_tokens_to_ids("$")] = (
        torch.inf
    )
    save_file(tensors, broken / "model.safetensors")
    vector_project.configure(annotator={"model": str(broken)}).write("a.csv", [*SWEDISH[:9], "$"])
    with pytest.raises(GateError, match="not finite for 1 of 10"):
        vector_project.run()
    with pytest.raises(GateError):
        publish(vector_project.pipeline)
    assert vector_project.rows() == []
    vector_project.configure(gate={"max_sanitized": 0.1}).run()
    assert vector_project.column("flags")[-2:] == [[], ["sanitized"]]


def test_a_stored_value_that_is_not_finite_stops_the_publish(days):
    days.run()
    before, results = days.rows(), days.results
    results.append(
        results.scan().head(1).with_columns(computed_at=pl.col("computed_at") + 1, raw=[np.nan] * 6).collect()
    )
    with pytest.raises(GateError, match="not finite"):
        days.run()
    assert days.rows() == before


def test_rows_missing_from_the_store_stop_the_publish(days):
    days.run()
    texts = days.store.answers()
    texts.delete([texts.scan().select("document_id").head(2).collect()])
    with pytest.raises(GateError, match="2 input rows are neither texts nor rejects"):
        days.run()


@pytest.mark.slow
def test_a_shift_in_the_distribution_is_reported_and_noise_is_not(vector_project):
    def night(number, levels):
        rows = [{"text": f"{number} {row}", "level": levels[row % len(levels)]} for row in range(60)]
        vector_project.write(f"{number}.csv", rows)
        return vector_project.run()["notes"]

    assert night(1, ["A1", "A2", "B1"]) == []
    assert night(2, ["A1", "A2", "B1", "A2"]) == []
    assert "The new rows have B2 50%, C1 50%" in night(3, ["B2", "C1"])[0]


def test_a_large_shuffled_dataset_names_the_setting_that_makes_nights_cheap(vector_project, monkeypatch):
    monkeypatch.setattr(notes, "_LARGE_BYTES", 1000)
    vector_project.write("a.csv", SWEDISH[:9])
    assert "publish.shuffle" in vector_project.run()["notes"][0]
    assert vector_project.configure(publish={"shuffle": False}).run()["notes"] == []
    assert [path.parent.name.isdigit() for path in vector_project.dataset.rglob("*.parquet")] == [True]


@pytest.mark.slow
def test_upkeep_compacts_and_changes_no_dataset(days):
    for day in ("2026-03-01", "2026-03-02", "2026-03-03"):
        days.write(f"{day}.csv", [{"text": f"Det är {day} i dag.", "dag": day}])
        days.run(day, day)
    days.run(recompute=True)
    counts = upkeep(days.pipeline)
    assert counts["files_after"] < counts["files_before"]
    assert days.results.scan().collect().height == 12
    assert (days.run()["commit"], days.computed) == (None, 0)
    before = days.rows()
    shutil.rmtree(days.dataset)
    days.run()
    assert days.rows() == before


def test_shards_grow_to_ten_minutes_once_the_model_s_pace_is_known(project, monkeypatch):
    monkeypatch.setattr("cefrflow.results.plan._LEAST_SHARD_SIZE", 5)
    project.write("a.csv", [f"Mening nummer {number}." for number in range(40)])
    project.ingest()
    planned, now = plan(project.pipeline), datetime.now(UTC)
    assert len(planned["shards"]) == 8
    for run_id, model, seconds in (("other", "another model", 1), ("same", planned["model"], 300)):
        result = {"model": model, "texts": 10, "seconds": seconds}
        Journal(project.pipeline).add(Entry(run_id=run_id, step="annotate", started=now, ended=now, result=result))
    assert [shard["texts"] for shard in plan(project.pipeline)["shards"]] == [20, 20]
    assert [shard["texts"] for shard in plan(project.pipeline, alone=True)["shards"]] == [40]
