"""Stores and datasets written by the code of each release."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from cefrflow.errors import PublishError
from cefrflow.pipeline.counting import current_summary
from cefrflow.pipeline.forget import forget
from cefrflow.sources.documents import learner_hash
from cefrflow.store import opening
from support import ROOT
from support.project import NAME, anywhere_under, files_under
from support.reviewing import review

pytestmark = pytest.mark.slow
FIRST, SECOND = "8a5f4f9", "5a71141"
SECRET, HOME, DOG, COLD = "Jag bor på Tallvägen.", "Vi bor i Lund.", "Vi har en hund.", "Det är kallt i dag."
RUN = """
import json, sys, cefrflow
from cefrflow.config.loading import load_config
from cefrflow.pipeline import annotate, forget, ingest, plan, publish
assert "release" in cefrflow.__file__
for name, erased in json.loads(sys.argv[2]).items():
    pipeline = load_config(sys.argv[1]).pipeline(name)
    ingest.ingest(pipeline)
    for shard in plan.plan(pipeline)["shards"]:
        annotate.annotate(pipeline, shard)
    publish.publish(pipeline)
    if erased:
        forget.forget(pipeline, **erased)
"""


@pytest.fixture
def released(project, tmp_path):
    """Runs pipelines with a release's code. Each name has what to erase afterwards."""

    def run(commit, **pipelines):
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "include"], capture_output=True)
        if archive.returncode:
            pytest.skip("needs the git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as sources:
            sources.extractall(tmp_path / "release", filter="data")
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "release/include")}
        command = [sys.executable, "-c", RUN, project.config, json.dumps(pipelines)]
        subprocess.run(command, env=environment, check=True)

    return run


def answers(**texts):
    return [
        {"nr": name[0], "text": text, "elev": name, "dag": f"2026-0{month}-01T23:30Z"}
        for month, (name, text) in enumerate(texts.items(), 1)
    ]


@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_they_open_whole_and_keep_their_ids_erasures_and_card(project, released, commit, load_dataset, monkeypatch):
    project.configure(columns={"date": "dag", "learner": "elev"}, publish={"folder": "out"})
    project.write("a.csv", answers(Omar=HOME, Lina=DOG, Ivan=COLD, Sara=SECRET, Eva=""))
    project.write("headless.csv", "Sara Berg,Tallvägen\n")
    released(commit, nightly={"learners": ["Sara"]})
    (project.inbox / "headless.csv").unlink()
    before, card = project.rows(), project.dataset / "README.md"
    card.write_text(card.read_text() + "\n## Citation\n\nOurs.\n")
    shutil.copytree(project.folder / "data", project.folder / "backup")
    untouched = files_under(project.folder)
    assert current_summary(project.pipeline, save=False).total("done") == 3
    assert "published  3" in project.command("status")
    assert files_under(project.folder) == untouched

    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(opening, "_unquote", lambda _files: 1 / 0)
        project.ingest()
    review(project, HOME, "B2")
    project.configure(top={"timezone": "Europe/Stockholm"}).run()
    assert (project.computed, project.manifest()["format"]) == (0, 2)
    unmoved = [row | {"day": None, "reviewed_label": None} for row in before]
    assert [row | {"day": None, "reviewed_label": None} for row in project.rows()] == unmoved
    assert list(load_dataset(project.dataset)["reviewed_label"]) == ["B2", None, None]
    assert [card.read_text().count(words) for words in ("Ours.", "texts, annotated", "| inbox |")] == [1, 1, 1]
    assert anywhere_under(project.folder / "data", "Tallv") == []

    forget(project.pipeline, ids=[before[2]["id"]])
    project.configure(top={"store": "backup"})  # from before the upgrade, and still able to read the marks
    with pytest.raises(PublishError, match="later state of this store"):
        project.run()
    project.command("adopt", NAME, "--yes")
    project.name = "renamed"
    project.configure(columns={}, publish={}).run()
    assert project.column() == [HOME, DOG]


def test_pipelines_with_secrets_of_their_own_share_erasures_and_keep_their_ids(project, released):
    project.configure(columns={"learner": "elev"})
    second, numbered = project.beside("second"), project.beside("third", columns={"id": "nr"})
    project.write("a.csv", answers(Omar=HOME, Lina=HOME, Sara=SECRET, Ivan=DOG))
    released(SECOND, nightly={}, second={}, third={"ids": ["I"]})
    ids = dict(second.stored("id", "learner"))
    for each in (project, second, numbered):
        each.run()
    assert (second.column("id"), DOG in second.column(), DOG in numbered.column()) == (sorted(ids), True, False)

    del project.others["third"]
    omars = next(row for row, learner in ids.items() if learner == learner_hash("Omar", second.store.secret))
    project.configure().command("forget", "--id", omars, "--learner", "Sara")
    assert (project.column(), second.column()) == ([HOME, DOG], [HOME, DOG])
    assert anywhere_under(project.folder / "data", "Tallv") == []
    later = project.beside("later")
    later.run()
    assert later.column() == [HOME]


def test_a_dataset_is_taken_over_unasked_only_by_a_store_that_knows_every_id(project, released):
    project.configure(publish={"folder": "out"}).write("a.csv", [HOME, DOG])
    released(SECOND, nightly={})
    project.configure(top={"store": "new"}).write("a.csv", [HOME, COLD])
    with pytest.raises(PublishError, match=f"does not know.*cefrflow adopt {NAME}"):
        project.run()
    assert "1 row would be lost" in project.command("adopt", NAME, "--yes")
    project.run()
    assert project.column() == [COLD, HOME]
