"""What a report counts and says, without Airflow."""

import re
import shutil
import threading
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from xml.etree import ElementTree

import pytest

from cefrflow import samples
from cefrflow.errors import GateError
from cefrflow.grading.calibration import Calibration
from cefrflow.grading.levels import LEVELS
from cefrflow.privacy.forget import forget
from cefrflow.publishing.charts import Chart, by_period
from cefrflow.publishing.memory import last_publish
from cefrflow.publishing.publish import publish
from cefrflow.report import days
from cefrflow.report.backfills import progress_of
from cefrflow.report.background import Recounter
from cefrflow.report.overview import without_airflow
from cefrflow.report.runs import Run
from cefrflow.report.standing import Counted, Scheduler, standing_of
from cefrflow.report.summary import Day, current_summary, saved_summary
from cefrflow.report.verdict import verdicts_on
from cefrflow.results.compute import annotate
from cefrflow.results.pin import pin_model
from cefrflow.results.plan import plan
from cefrflow.runner.upkeep import upkeep
from cefrflow.store.journal import Entry, Journal
from support.project import NAME, Project
from support.reviewing import queued, review
from support.waiting import wait_for

TEXTS = [row["text"] for row in samples.read("swedish")[::10]]
MARCH = [date(2026, 3, day) for day in range(1, 5)]


@pytest.fixture
def school(project):
    """Three texts on each of four days, of which the first two days are graded."""
    rows = [{"text": text, "dag": MARCH[number // 3]} for number, text in enumerate(TEXTS)]
    project.configure(columns={"date": "dag"}).write("<i>.csv", [*rows, {"text": "", "dag": MARCH[0]}])
    project.run("2026-03-01", "2026-03-02")
    return project


def note(project, run_id, step, ago=timedelta(), **outcome):
    moment = datetime.now(UTC) - ago
    Journal(project.pipeline).add(Entry(run_id=run_id, step=step, started=moment, ended=moment, **outcome))


def test_the_counts_agree_with_the_dataset_and_follow_the_store(school):
    summary, rows = current_summary(school.pipeline), school.rows()
    counts = [(day.done, day.pending, day.rejected) for day in summary.days.values()]
    assert (list(summary.days), counts) == (MARCH, [(3, 0, 1), (3, 0, 0), (0, 3, 0), (0, 3, 0)])
    for on, day in summary.days.items():
        levels = [row["level"] for row in rows if row["day"] == on]
        assert day.grades == {level: levels.count(level) for level in levels}
        assert sum(day.spans.values()) == day.done
    assert summary.total("needs_review") == sum(row["needs_review"] for row in rows)
    assert days.gaps(summary.days) == [days.Gap(MARCH[2], MARCH[3], 6)]
    assert (saved_summary(school.pipeline), last_publish(school.store).rows) == (summary, 6)

    (school.inbox / "<i>.csv").unlink()
    school.ingest()
    school.compute(recompute=True)
    summary = current_summary(school.pipeline)
    assert [summary.total(counted) for counted in ("done", "pending", "rejected")] == [12, 0, 0]
    assert current_summary(school.configure(annotator={"max_tokens": 50}).pipeline).total("pending") == 12


def test_a_new_calibration_regrades_the_dataset_and_the_counts(school):
    before = current_summary(school.pipeline)
    identity = pin_model(school.pipeline.branch(), school.store).identities["model"]
    fitted = Calibration(kind="prototype", labels=100, temperature=2, reach=0, review_above=9, model=identity)
    fitted.write(school.folder / "fitted.json")
    school.configure(annotator={"calibration": str(school.folder / "fitted.json")})
    after = current_summary(school.pipeline)
    assert (
        before.branches["default"].calibrated,
        after.branches["default"].calibrated,
        after.days[MARCH[0]].spans,
    ) == (False, True, {"1": 3})
    for reach, widths in [(0, {0}), (1, {5})]:
        replace(fitted, reach=reach).write(school.folder / "fitted.json")
        assert publish(school.pipeline)["commit"]
        assert {LEVELS.index(row["level_high"]) - LEVELS.index(row["level_low"]) for row in school.rows()} == widths


def test_bands_are_drawn_from_their_spread_and_vectors_count_their_labels(tmp_path, band, vector_project):
    essays = Project(tmp_path / "essays", "band", band)
    essays.write("a.csv", [{"text": "I agree.", "question": "Why?"}])
    essays.run()
    (text,), (row,) = [text.graded for text in queued(essays)], essays.rows()
    assert (float(text.grade), len(text.chances), sum(text.chances)) == (row["band"], 19, pytest.approx(1, abs=0.01))
    vector_project.write("a.csv", [{"text": "Hej.", "level": "a2+"}, {"text": "Tja.", "level": ""}])
    vector_project.run()
    assert [(day.done, day.grades) for day in current_summary(vector_project.pipeline).days.values()] == [
        (2, {"A2": 1})
    ]


def test_a_count_that_is_too_slow_for_one_page_serves_the_next():
    may_finish, counts, recounter = threading.Event(), [], Recounter()

    def look():
        return recounter.begin("a", lambda: counts.append(may_finish.wait()) or "counted").in_time()

    early = look()
    may_finish.set()
    assert (early, wait_for(look, pause=0.1), counts) == (None, "counted", [True])


def verdicts(project, **scheduler):
    return verdicts_on(
        standing_of(project.pipeline, Counted(current_summary(project.pipeline)), Scheduler(**scheduler))
    )


def headlines(project, **scheduler):
    return [verdict.headline for verdict in verdicts(project, **scheduler)]


def night(project, run_id="manual__1", *days):
    note(project, run_id, "publish", result=project.run(*days))


@pytest.mark.slow
def test_the_verdict_names_what_matters_most(school):
    assert headlines(school) == ["No run recorded yet", "6 texts pending"]
    note(school, "scheduled__1", "publish", timedelta(days=3))
    assert [headlines(school, **scheduler)[0] for scheduler in ({}, {"paused": True}, {"queued": 2})] == [
        "A run is overdue",
        "Paused in Airflow",
        "Running",
    ]
    note(school, "scheduled__2", "ingest", error="The disk is full.")
    note(school, "backfill__1", "publish")  # which left publishing to a later run
    assert headlines(school) == ["1 run failed", "6 texts pending"]
    night(school, "backfill__2", "2026-03-03", "2026-03-03")
    assert headlines(school) == ["3 texts pending"]
    night(school, "backfill__3", "2026-03-04", "2026-03-04")
    assert [(verdict.tone, verdict.headline) for verdict in verdicts(school)] == [("good", "The last run went well")]
    killed = Run("scheduled__3", "failed", datetime.now(UTC), datetime.now(UTC))
    assert headlines(school, runs=[killed]) == ["The last run failed"]
    assert headlines(school, runs=[replace(killed, state="cancelled")]) == ["The dataset is up to date"]


@pytest.mark.slow
def test_nothing_that_the_dataset_lacks_leaves_it_green(school):
    night(school)
    school.write("new.csv", [{"text": "Hej då.", "dag": MARCH[0]}])
    assert headlines(school) == ["1 file waiting to be read"]
    school.ingest()
    school.compute()
    assert headlines(school) == ["The dataset is not up to date"]
    note(school, "scheduled__2", "publish", error="The Hub is away.")
    publish(school.pipeline)
    assert headlines(school) == ["The dataset is up to date"]
    for text, label in [("Hej då.", "A2"), ("Hej då.", "A1"), (TEXTS[0], "B1"), (TEXTS[0], None)]:
        review(school, text, label)
    assert headlines(school) == ["1 review waiting to be published"]
    night(school, "manual__2")
    upkeep(school.pipeline)
    assert headlines(school) == ["The last run went well"]
    assert headlines(school.configure(publish={"text": False})) == ["The config has changed"]
    assert headlines(school.configure(publish={}, annotator={"model": "lab/newer"})) == ["The config has changed"]
    shutil.rmtree(school.inbox)
    assert not current_summary(school.pipeline).inbox.is_seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "advice"), [("Sara Berg,Hej.\n", "Add a header row"), ("text,dag\nHej.,snart\nTja.,sen\n", "date")]
)
def test_a_broken_file_is_named_until_it_is_mended(school, content, advice):
    school.write("bad.csv", content)
    with pytest.raises(GateError):
        school.run()
    note(school, "scheduled__1", "gate", error="Over gate.max_rejected.")
    night(school)
    (verdict,) = verdicts(school)
    assert (verdict.tone, verdict.headline) == ("warn", "1 file cannot be read")
    assert [words for words in ("bad.csv", advice, "Mend the file") if words not in verdict.detail] == []
    school.write("bad.csv", [{"text": "Hej.", "dag": MARCH[0]}])
    assert headlines(school) == ["1 file waiting to be read"]
    night(school, "manual__2")
    assert headlines(school) == ["The last run went well"]


@pytest.mark.slow
def test_neither_a_dataset_that_is_held_back_nor_an_old_count_is_green(school):
    night(school)
    summary = current_summary(school.pipeline)
    old = Counted(summary.model_copy(update={"counted_at": summary.counted_at - timedelta(minutes=2)}), False)
    assert [verdict.tone for verdict in verdicts_on(standing_of(school.pipeline, old, Scheduler()))] == ["busy"]
    night(school.configure(annotator={"max_tokens": 50}), "manual__2", "2026-03-01", "2026-03-01")
    assert headlines(school) == ["9 texts pending", "The dataset is not up to date"]


def test_a_backfill_s_progress_follows_its_results(school):
    started, planned = (
        datetime.now(UTC),
        plan(school.configure(shard_size=3).pipeline, "2026-03-02", "2026-03-04", True),
    )
    run = Run(
        "backfill_days_1",
        "running",
        started,
        None,
        entries=[Entry(run_id="", step="plan", started=started, ended=started, result=planned)],
    )
    assert run.scope == "2 Mar 2026 to 4 Mar 2026, recomputing"
    annotate(school.pipeline, planned["shards"][0])
    progress = progress_of(run, school.store)
    assert (progress.done, progress.planned) == (3, 9)


def test_a_step_that_runs_again_replaces_its_past_and_old_runs_go(project):
    journal = Journal(project.pipeline)
    note(project, "old", "publish", timedelta(days=100))
    for step, outcome in [
        ("ingest", {}),
        ("plan", {}),
        ("gate", {"error": "No."}),
        ("plan", {"result": {"shards": []}}),
    ]:
        note(project, "a/../b", step, **outcome)
    assert [(entry.step, entry.result) for entry in journal.run("a/../b")] == [
        ("ingest", None),
        ("plan", {"shards": []}),
    ]
    assert [run.state for run in without_airflow(project.pipeline).runs] == ["unfinished", "success"]
    upkeep(project.pipeline)
    assert [entries[0].run_id for entries in journal.latest_runs(9)] == ["a/../b"]


def test_the_report_file_stands_alone_and_holds_no_learner_text(school):
    school.write("headless.csv", f"Sara Berg,{TEXTS[0]}\n")
    school.ingest()
    current_summary(school.pipeline)
    school.configure(annotator={"calibration": "./gone.json"})
    school.config.write_text(school.config.read_text().replace("pipelines:\n", "pipelines:\n  broken: {}\n"))
    school.cli("report")
    page = (school.folder / "report.html").read_text()
    said = (
        "A mistake in the config",
        "There is no calibration file",
        "&lt;i&gt;.csv, row 14",
        "No column is called text",
    )
    assert [words for words in (*said, "--from 2026-03-03 --to 2026-03-04", "Levels by day") if words not in page] == []
    assert [secret for secret in (*TEXTS, "Sara") if secret in page] == []
    assert re.findall(r'(?:src|href)="(.*?)"', page) == [f"#{NAME}"]


def test_the_card_shows_plots_that_come_and_go_with_the_rows(school):
    def plots():
        shown = re.findall(r"!\[.*]\((.*)\)", (school.dataset / "README.md").read_text())
        assert sorted(shown) == sorted(f"plots/{path.name}" for path in school.dataset.glob("plots/*"))
        return [ElementTree.parse(school.dataset / path) for path in shown]

    totals, _by_day = plots()
    levels = school.column("level")
    tips = [title.text for title in totals.iterfind(".//{*}title")]
    assert tips == [f"{level}: {levels.count(level)}" for level in sorted(set(levels))]
    forget(school.pipeline, ids=[row["id"] for row in school.rows() if row["day"] == MARCH[0]])
    assert len(plots()) == 1


def test_any_span_of_days_fits_the_calendar_and_the_charts():
    odd = {on: Day(done=1) for on in (date(1900, 1, 1), date(2026, 3, 1), date(9999, 12, 31))}
    sheets = days.calendar(odd, date(2026, 3, 4))
    assert [cell.on for sheet in sheets for cell in sheet if cell.counts] == sorted(odd)[::-1]
    period, bars = by_period([(MARCH[0] + timedelta(number), {"A1": 1}) for number in range(1000)])
    assert (period, sum(counts["A1"] for _, counts in bars)) == ("month", 1000)
    assert [Chart("", [("", {"n": most})], {}).top for most in (1, 10, 11, 99, 1001)] == [2, 10, 12, 100, 1200]
