"""How many files a commit has, what a night uploads, and what the history costs."""

from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cefrflow import wording
from cefrflow.errors import PublishError
from cefrflow.publishing import history, layout
from support.project import NAME

REPO = "school/levels"
DAYS = st.dates(date(1900, 1, 1), date(2199, 12, 31))


def test_two_years_are_one_small_commit_and_a_night_uploads_about_what_it_added(project, hub, load_dataset):
    def night(name, days):
        project.write(name, [{"text": f"Det här skrev jag {day}, i {name}.", "dag": day} for day in days])
        return project.run()["uploaded_bytes"]

    project.configure(columns={"date": "dag"}, publish={"repo": REPO})
    days = [date(2024, 3, 10) + timedelta(number) for number in range(730)]
    whole = night("all.csv", days)
    repo = hub.dataset(REPO)
    assert (len(repo.history), sum(path.endswith(".parquet") for path in repo.files)) == (2, 24 + 9)
    assert max(night("next.csv", [date(2026, 3, 10)]), night("late.csv", days[:1])) < whole / 25
    night("april.csv", [date(2026, 4, 1)])
    assert sum(path.endswith(".parquet") for path in repo.files) == 25 + 1
    assert len(load_dataset(REPO)) == 733


@pytest.mark.slow
def test_late_rows_of_a_finished_month_are_uploaded_alone_until_they_are_worth_a_merge(project):
    def night(count):
        project.write(f"{count}.csv", [{"text": f"{'Hej. ' * 20}{count}", "dag": "2026-03-31"}] * count)
        project.run()
        return [file["rows"] for file in project.files()]

    project.configure(columns={"date": "dag"})
    assert night(800) == [800]
    (month,) = project.dataset.rglob("*.parquet")
    assert (night(10), night(20), month.exists()) == ([800, 10], [800, 30], True)
    assert (night(90), len(project.rows())) == ([920], 920)


@given(DAYS, DAYS)
def test_no_span_of_days_makes_eighty_periods(last, now):
    days = pl.date_range(date(1900, 1, 1), last, eager=True)
    periods = layout.periods(days.gather_every(7).append(days.tail(62)).to_list(), now)
    assert len(set(periods.values())) < 80


def test_files_are_sized_by_bytes(project, monkeypatch):
    monkeypatch.setattr(layout, "BYTES_PER_FILE", 5000)
    project.configure(columns={"date": "dag"})
    rows = [("Hej.", "2026-03-01")] * 8 + [("ord " * 600, "2026-03-02")] * 8
    project.write("a.csv", [{"text": text, "dag": day} for text, day in rows])
    project.run()
    assert [file["rows"] for file in project.files()] == [8, 2, 2, 2, 2]


def test_a_full_quota_is_foreseen_named_and_freed(vector_project, hub, monkeypatch, tmp_path, load_dataset):
    project = vector_project.configure(publish={"repo": REPO})
    for number in range(3):
        project.write(f"{number}.csv", [f"Mening {number}."])
        nightly = project.run()["uploaded_bytes"]
    repo = hub.dataset(REPO)
    monkeypatch.setattr(history, "FREE_PRIVATE_BYTES", repo.stored + 10 * nightly)
    project.command("report", "-o", tmp_path / "report.html")
    for said in (project.command("check"), (tmp_path / "report.html").read_text()):
        assert f"takes {wording.size(repo.stored)}" in said
        assert f"full on {wording.day(project.pipeline.today + timedelta(10))}" in said

    hub.quota = repo.stored
    project.write("more.csv", ["En till."])
    with pytest.raises(PublishError, match=f"storage quota is full.*cefrflow squash {NAME}") as refusal:
        project.run()
    assert "token" not in str(refusal.value)
    project.command("squash", NAME)
    assert (len(repo.history), project.run()["rows"], len(load_dataset(REPO))) == (1, 4, 4)


def test_only_a_repo_of_this_store_s_is_squashed(project, hub):
    project.command("squash", NAME, fails="no history")
    project.configure(publish={"repo": REPO}).write("a.csv", ["Hej."])
    project.run()
    project.configure(top={"store": "another"}).command("squash", NAME, fails="left as it is")
    assert len(hub.dataset(REPO).history) == 2
