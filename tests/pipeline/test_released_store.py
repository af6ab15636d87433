"""A store and a dataset written by the code of the first release, which had no reviews, journal or plots."""

import io
import shutil
import subprocess
import tarfile

import pytest

from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.forget import forget
from support import ROOT
from support.reviewing import review

RELEASE = "8a5f4f9"
TEXTS = ["Jag bor i Lund.", "Vi har en hund.", "Det är kallt i dag."]


@pytest.fixture
def released(tmp_path):
    """The environment in which a step runs that code."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "include"], capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as sources:
        sources.extractall(tmp_path / "release", filter="data")
    return {"PYTHONPATH": str(tmp_path / "release/include")}


def test_they_open_whole_and_gain_reviews(project, released, load_dataset):
    rows = [{"text": text, "dag": f"2026-03-0{day}"} for day, text in enumerate([*TEXTS, ""], 1)]
    project.configure(columns={"date": "dag"}).write("a.csv", rows)
    project.step("ingest", env=released)
    project.compute()
    shutil.rmtree(project.folder / "data/nightly/reviews")  # made just now, by planning with today's code
    project.step("publish", env=released)
    before = project.rows()
    assert (len(before), "reviewed_label" in before[0]) == (3, False)

    summary = current_summary(project.pipeline)
    assert (summary.total("done"), summary.rejected, len(summary.doubted)) == (3, 1, 3)
    forget(project.pipeline, ids=[before[2]["id"]])
    assert project.rows() == before[:2]
    review(project, TEXTS[0], "B2")
    project.run()
    assert project.computed == 0
    assert project.rows() == [before[0] | {"reviewed_label": "B2"}, before[1] | {"reviewed_label": None}]
    assert list(load_dataset(project.dataset)["reviewed_label"]) == ["B2", None]
