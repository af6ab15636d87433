"""A release keeps its rows, but for erasures."""

from datetime import timedelta

import pytest

from cefrflow import samples
from cefrflow.publishing.hub import HubRepo
from cefrflow.runner import upkeep
from support.hub import Fault
from support.project import NAME

REPO = "school/levels"
TEXTS = [row["text"] for row in samples.read("swedish")]
ROWS = [{"text": text, "elev": f"elev {number}"} for number, text in enumerate(TEXTS[:6])]


@pytest.fixture
def school(project, hub):
    project.configure(columns={"learner": "elev"}, publish={"repo": REPO}, sources=[{"path": "inbox", "mirror": True}])
    project.write("a.csv", ROWS[:3])
    project.run()
    return project


def card(hub, branch="main"):
    return hub.dataset(REPO).branch(branch).files["README.md"].decode()


def test_a_release_keeps_its_rows_through_later_nights_and_a_squash(school, hub, load_dataset):
    school.command("release", NAME, "v1.0")
    rows = load_dataset(REPO).to_list()
    school.write("b.csv", ROWS[3:])
    school.run()
    school.command("release", NAME, "v1.1")
    assert "keep their files" not in school.command("squash", NAME)
    assert (load_dataset(REPO, revision="v1.0").to_list(), len(load_dataset(REPO, revision="v1.1"))) == (rows, 6)
    assert [len(history) for history in hub.dataset(REPO).refs.values()] == [1, 1]
    assert [said in card(hub) for said in ("| `v1.0` |", "3 rows more", "version   = {v1.1}")] == [True] * 3
    assert [said in card(hub, "v1.0") for said in ("is the release `v1.0`", "v1.1")] == [True, False]
    assert school.run()["commit"] is None


def test_forget_reaches_a_row_that_only_a_release_still_has(school, hub, load_dataset, monkeypatch):
    school.command("release", NAME, "v1.0")
    school.write("a.csv", ROWS[1:4])
    school.run()
    monkeypatch.setattr(upkeep, "_KEEP_RETIRED", timedelta(-9))
    upkeep.upkeep(school.pipeline)
    said = school.command("forget", "--learner", "elev 0")
    assert ("1 row from the release v1.0" in said, "--squash" in said) == (True, True)
    assert sorted(load_dataset(REPO, revision="v1.0")["text"]) == sorted(TEXTS[1:3])
    assert ["lost 1 row to erasure" in card(hub, branch) for branch in ("main", "v1.0")] == [True, True]
    school.command("forget", "--learner", "elev 1", "--squash")
    assert (len(hub.dataset(REPO).commits), "lost 2 rows" in card(hub)) == (2, True)
    assert load_dataset(REPO, revision="v1.0")["text"] == TEXTS[2:3]
    assert school.run()["commit"] is None


@pytest.mark.parametrize("step", ["start_at", "squash_history"])
def test_an_interrupted_release_is_finished_by_the_next_try(school, hub, monkeypatch, step):
    with monkeypatch.context() as killed:
        killed.setattr(HubRepo, step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            school.command("release", NAME, "v1.0")
    school.command("forget", "--learner", "nobody")
    hub.faults.append(Fault("super-squash", applied=True))
    school.command("release", NAME, "v1.0")
    assert (len(hub.dataset(REPO).branch("v1.0").history), card(hub).count("| `v1.0` |")) == (1, 1)


def test_what_cannot_be_released_is_refused(school, hub):
    school.command("release", NAME, "v1.0")
    hub.dataset(REPO).refs["refs/tags/paper"] = hub.dataset(REPO).history[:2]
    for name in ("v1.0", "paper"):
        school.command("release", NAME, name, fails="already")
    for name in ("main", "v 1", "../x", "abc123"):
        school.command("release", NAME, name, fails="Name a release")
    school.write("b.csv", ROWS[3:])
    school.ingest()
    school.command("release", NAME, "v2", fails="3 texts still pending")
    school.configure(publish={}).command("release", NAME, "v2", fails="folder")
    assert len(hub.dataset(REPO).refs) == 2


def test_a_release_that_cannot_be_written_fails_forget_and_holds_up_nothing_else(school, hub, load_dataset):
    school.command("release", NAME, "v1.0")
    hub.faults.append(Fault("commit/v1.0", status=403))
    school.command("forget", "--learner", "elev 0", fails="@v1.0")
    assert (len(load_dataset(REPO)), len(load_dataset(REPO, revision="v1.0"))) == (2, 3)
    school.run()
    assert len(load_dataset(REPO, revision="v1.0")) == 2
