"""One store owns a destination."""

import json
import shutil

import pytest

from cefrflow.errors import GateError, PublishError
from cefrflow.hashing import learner_hash
from cefrflow.privacy.forget import forget
from cefrflow.publishing.folder import Folder
from cefrflow.publishing.publish import publish
from cefrflow.store.marks import Mark
from support.project import NAME, Project, anywhere_under, files_under

pytestmark = pytest.mark.slow
SECRET, HOME, DOG, COLD = "Jag bor på Tallvägen.", "Vi bor i Lund.", "Vi har en hund.", "Det är kallt i dag."


def by(learner, *texts):
    return [{"text": text, "elev": learner} for text in texts]


@pytest.fixture
def school(project):
    """With a backup of its store."""
    project.configure(columns={"learner": "elev"}, publish={"folder": "out"})
    project.write("a.csv", by("Sara", SECRET) + by("Omar", HOME))
    project.run()
    shutil.copytree(project.folder / "data", project.folder / "backup")
    return project


def restore(project):
    shutil.rmtree(project.folder / "data")
    shutil.copytree(project.folder / "backup", project.folder / "data")


def require_refusal(project):
    before = files_under(project.dataset)
    with pytest.raises(PublishError, match=f"cefrflow adopt {project.name}"):
        project.run()
    assert files_under(project.dataset) == before


def test_a_restored_store_publishes_nothing_until_it_adopts_and_then_keeps_the_erasures(school, tmp_path):
    left = school.write("b.csv", by("Omar", DOG))
    school.run()
    left.unlink()
    forget(school.pipeline, learners=["Sara"])
    restore(school)
    school.write("c.csv", by("Omar", COLD) + by("Sara", "Något nytt om Tallvägen."))
    require_refusal(school)
    assert anywhere_under(school.folder / "data", "Tallv") == []
    assert "cefrflow adopt" in school.command("status")
    assert "cefrflow adopt" in school.command("check", fails="1 check failed")

    (lost,) = (row["id"] for row in school.rows() if row["text"] == DOG)
    with pytest.raises(SystemExit):
        school.command("adopt", NAME, typed="n\n")
    require_refusal(school)
    said = school.command("adopt", NAME, "-o", tmp_path / "lost.jsonl", typed="y\n")
    assert ("1 row would be lost" in said, lost in said) == (True, True)
    assert json.loads((tmp_path / "lost.jsonl").read_text())["text"] == DOG
    school.run()
    assert school.column() == [COLD, HOME]
    assert "nothing to adopt" in school.command("adopt", NAME)


def test_the_manifest_counts_commits_and_gives_away_no_secret_name_or_id(school):
    first, (erased,) = school.manifest()["owner"], (row["id"] for row in school.rows() if row["text"] == SECRET)
    forget(school.pipeline, ids=[erased], learners=["Never Seen"])
    manifest = school.manifest()
    assert (manifest["owner"]["store"], manifest["owner"]["counter"]) == (first["store"], first["counter"] + 1)
    assert sorted(kind for marks in manifest["erased"].values() for kind, *_ in marks) == [
        "answer",
        "document",
        "learner",
    ]
    for secret in (school.store.secret.hex(), erased, "Seen", "Tallv"):
        assert anywhere_under(school.dataset, secret) == []


def test_a_new_store_must_repeat_the_erasures(school):
    forget(school.pipeline, learners=["Sara"])
    shutil.rmtree(school.folder / "data")
    require_refusal(school)
    assert "0 rows would be lost" in school.command("adopt", NAME, "--yes", fails="--erasures-repeated")
    assert "left as it is" in school.command("forget", "--learner", "Sara")
    school.command("adopt", NAME, "--yes", "--erasures-repeated")
    school.run()
    assert school.column() == [HOME]

    restore(school)  # the first store's marks have waited for it
    school.command("adopt", NAME, "--yes", "--erasures-repeated")
    school.run()
    assert school.column() == [HOME]


def test_two_machines_do_not_replace_each_other_s_dataset(school, prototype, tmp_path):
    other = Project(tmp_path / "other", "prototype", prototype, publish={"folder": str(school.dataset)})
    other.write("a.csv", [DOG, COLD])
    require_refusal(other)
    assert "2 rows would be lost" in other.command("adopt", NAME, "--yes")
    other.run()
    assert school.column() == [COLD, DOG]
    require_refusal(school)


def test_a_copy_that_has_counted_as_far_is_still_told_apart(school, monkeypatch):
    school.configure(top={"store": "backup"}).write("b.csv", by("Omar", DOG))
    with monkeypatch.context() as outage, pytest.raises(ZeroDivisionError):
        outage.setattr(Folder, "commit", lambda *_: 1 / 0)
        school.run()
    school.configure(top={"store": "data"}).run()
    require_refusal(school.configure(top={"store": "backup"}))


def test_a_store_that_moved_or_died_just_after_its_commit_is_still_the_owner(school, monkeypatch):
    school.write("b.csv", by("Omar", DOG))
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr("cefrflow.publishing.publish.note_built", lambda *_: 1 / 0)
        school.run()
    (school.folder / "data").rename(school.folder / "moved")
    school.configure(top={"store": "moved"}).write("c.csv", by("Omar", COLD))
    assert school.run()["rows"] == 4


def test_a_stale_store_erases_without_taking_over_and_the_owner_learns_of_it(school):
    school.write("b.csv", by("Sara", "Mer om Tallvägen.") + by("Omar", DOG))
    school.run()
    done = forget(school.configure(top={"store": "backup"}).pipeline, learners=["Sara"])
    assert (done.published_rows, done.unfinished, school.column()) == (2, [], [HOME, DOG])
    require_refusal(school)
    school.configure(top={"store": "data"}).run()
    assert (school.column(), anywhere_under(school.folder / "data", "Tallv")) == ([HOME, DOG], [])


def test_a_stale_store_finds_vectors_whose_texts_it_refused_as_it_read_them(vector_project):
    project = vector_project.configure(columns={"learner": "elev"}, publish={"folder": "out"})
    project.write("a.csv", by("Omar", HOME))
    project.run()
    shutil.copytree(project.folder / "data", project.folder / "backup")
    project.write("b.csv", by("Sara", SECRET))
    project.run()
    restore(project)
    project.store.shared.add([Mark("learner", "", learner_hash("Sara", project.store.secret))])
    require_refusal(project)
    assert forget(project.pipeline, learners=["Sara"]).published_rows == 1


def test_a_stale_store_says_when_it_cannot_tell_whose_a_row_is(school):
    left = school.write("b.csv", by("Sara", "Mer om Tallvägen."))
    school.run()
    left.unlink()
    restore(school)
    assert "cefrflow adopt" in school.command(
        "forget", "--learner", "Sara", fails="1 row that this store does not know"
    )
    assert SECRET not in school.column()


def test_an_adopted_dataset_stays_whole_until_its_texts_are_done(school):
    shutil.rmtree(school.folder / "data")
    school.command("adopt", NAME, "--yes")
    school.ingest()
    assert publish(school.pipeline)["held_back"]
    assert school.column() == [SECRET, HOME]


def test_a_dataset_that_has_lost_its_manifest_is_not_taken_for_empty(school):
    (school.dataset / "cefrflow.json").unlink()
    school.run()
    assert school.manifest()["owner"]
    (school.dataset / "cefrflow.json").unlink()
    (school.inbox / "a.csv").unlink()
    school.configure(top={"store": "new"}).write("b.csv", by("Omar", DOG))
    require_refusal(school)
    school.command("adopt", NAME, "--yes")
    school.run()
    assert (school.column(), len(list(school.dataset.rglob("*.parquet")))) == ([DOG], 1)


@pytest.mark.parametrize("kind", ["project", "vector_project"])
def test_new_rows_do_not_hide_a_mass_removal_and_new_ids_are_none(kind, request):
    project = request.getfixturevalue(kind).configure(sources=[{"path": "inbox", "mirror": True}])
    project.write("a.csv", by("Omar", *(f"Hej. Mening {number} här." for number in range(12))))
    assert project.configure(split="sentences").run()["rows"] == 24
    assert project.configure(columns={"learner": "elev"}, split=None).run()["rows"] == 12
    project.write("a.csv", by("Omar", *(f"Hej. Mening {number} här." for number in range(6, 26))))
    with pytest.raises(GateError, match="would lose 6 rows"):
        project.run()


def test_equal_texts_that_were_published_already_do_not_hide_a_mass_removal(project):
    project.configure(sources=[{"path": "inbox", "mirror": True}], columns={"date": "dag"})
    files = [project.write(f"{day}.csv", [{"text": HOME, "dag": f"2026-03-0{day}"}] * 8) for day in (1, 2)]
    project.run()
    files[0].unlink()
    project.write("3.csv", [{"text": DOG, "dag": "2026-03-03"}])
    with pytest.raises(GateError, match="would lose 8 rows"):
        project.run()
