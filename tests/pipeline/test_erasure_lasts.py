"""An erasure holds under any later config, and `forget` says what it could not do."""

import shutil
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from cefrflow.errors import GateError
from cefrflow.privacy.forget import forget, record_erasure
from cefrflow.publishing import publish
from cefrflow.publishing.rows import dataset_tables
from cefrflow.results.compute import annotate
from cefrflow.results.plan import plan
from cefrflow.runner import upkeep
from support.project import NAME, anywhere_under, command, read_dataset

pytestmark = pytest.mark.slow
SECRET, HOME, DOG = "Jag bor på Tallvägen.", "Vi bor i Lund.", "Vi har en hund."
REPO = "school/levels"


def by(learner, *texts):
    return [{"nr": f"{learner[0]}{number}", "text": text, "elev": learner} for number, text in enumerate(texts)]


def id_of(project, text, column="id"):
    return next(row[column] for row in project.rows() if row["text"] == text)


@pytest.fixture
def school(project):
    project.configure(columns={"learner": "elev"}).write("a.csv", by("Sara", SECRET) + by("Omar", HOME))
    return project


def rename(project):
    project.name = "renamed"
    project.configure()


CHANGES = {
    "naming the learner": lambda project: project.configure(columns={"learner": "elev"}),
    "naming the id": lambda project: project.configure(columns={"id": "nr"}),
    "toggling split": lambda project: project.configure(split=None if project.pipeline.split else "sentences"),
    "renaming": rename,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("split", "column"), [(None, "id"), ("sentences", "id"), ("sentences", "document_id")])
def test_an_erased_text_stays_erased(project, change, split, column):
    answer = f"{SECRET}\n{DOG}"
    first = project.configure(split=split).write("a.csv", by("Sara", answer) + by("Omar", HOME))
    project.run()
    forget(project.pipeline, ids=[id_of(project, SECRET if split else answer, column)])
    first.unlink()
    project.write("b.csv", by("Omar", HOME) + by("Sara", answer.replace("\n", "  ")))
    CHANGES[change](project)
    project.run()
    assert project.column().count(HOME) == 1
    assert anywhere_under(project.folder / "data", "Tallv") == []


def test_an_erased_learner_s_texts_stay_out_when_the_column_is_no_longer_named(school):
    school.run()
    forget(school.pipeline, learners=["Sara"])
    school.configure(columns={}).write("b.csv", by("Sara", SECRET, "Mer om Tallvägen."))
    school.run()
    assert (school.column(), anywhere_under(school.folder / "data", "Tallv")) == ([HOME], [])


def test_a_learner_who_was_erased_before_the_column_was_named_goes_when_it_is(school):
    """However much of the dataset that is, and however the name's letters were typed."""
    school.write("a.csv", by("Åsa", *(f"Tallvägen {number}." for number in range(9))) + by("Omar", HOME))
    school.configure(columns={}).run()
    assert "Nothing matched" in school.command("forget", "--learner", "A\u030asa")
    school.configure(columns={"learner": "elev"}).run()
    assert (school.column(), anywhere_under(school.folder / "data", "Tallv")) == ([HOME], [])


def test_an_equal_text_by_another_learner_stays(school):
    school.write("a.csv", by("Sara", HOME))
    school.run()
    saras = id_of(school, HOME)
    school.write("b.csv", by("Omar", HOME))
    school.run()
    assert forget(school.pipeline, ids=[saras]).published_rows == 1
    assert [row["id"] == saras for row in school.rows()] == [False]
    rename(school)
    school.run()
    assert (school.column(), school.ingested["refused"]) == ([HOME], 1)


def test_a_learner_is_erased_from_the_whole_store_with_its_past_and_future_pipelines(school):
    school.run()
    rename(school)
    second = school.beside("second", columns={})  # it reads the same file, and knows no learners
    for project in (school, second):
        project.run()
    assert f"{NAME} (no longer in the config): erased 1 stored text" in school.command("forget", "--learner", "Sara")
    assert anywhere_under(school.folder / "data", "Tallv") == []
    later = school.beside("later")
    later.write("b.csv", by("Sara", "Mer om Tallvägen."))
    later.run()
    assert later.column() == [HOME]


def test_naming_a_pipeline_spares_the_others_and_a_bare_id_means_nothing_elsewhere(school):
    second = school.configure(columns={"id": "nr", "learner": "elev"}).beside("second")
    for project in (school, second):
        project.run()
    assert "second was not named, and keeps 1 text" in school.command("forget", NAME, "--id", "S0")
    second.run()
    assert (school.column(), second.column()) == ([HOME], [SECRET, HOME])
    later = school.beside("later", sources=[{"path": "elsewhere"}])
    later.write("../elsewhere/a.csv", by("Sara", DOG))
    later.run()
    assert later.column("id") == ["S0"]


def test_an_interrupted_erasure_shows_nowhere_and_the_next_run_finishes_it(school):
    school.run()
    record_erasure(school.pipeline, [], ["Sara"])
    assert [table["text"].to_pylist() for table in dataset_tables(school.pipeline)] == [[HOME]]
    school.run()
    assert anywhere_under(school.folder / "data", "Tallv") == []


def test_a_result_that_is_computed_during_an_erasure_goes_too(school):
    school.ingest()
    (shard,) = plan(school.pipeline)["shards"]
    annotate(school.pipeline, shard, lambda count: count and forget(school.pipeline, learners=["Sara"]))
    assert school.results.scan().collect().height == 1


def test_one_damaged_pipeline_spares_no_other_and_is_named(school):
    second = school.beside("second")
    for project in (school, second):
        project.run()
    entry = max((school.folder / f"data/{NAME}/answers/_delta_log").glob("*.json"))
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-20])
    said = school.command("forget", "--learner", "Sara", fails=f"{NAME}: The table")
    assert ("second: erased 1 stored text" in said, second.column()) == (True, [HOME])
    entry.write_bytes(whole)
    school.run()
    assert anywhere_under(school.folder / "data", "Tallv") == []


@pytest.mark.parametrize("name", ["part-2020-01-01-00000-0123456789ab.parquet", "part-copy.parquet"])
def test_a_data_file_that_the_manifest_does_not_list_is_erased_from_too(school, name):
    school.run()
    (file,) = school.dataset.rglob("*.parquet")
    shutil.copy(file, file.with_name(name))
    school.command("forget", "--learner", "Sara")
    assert anywhere_under(school.dataset, "Tallv") == []
    assert pq.read_table(file.with_name(name))["text"].to_pylist() == [HOME]
    notes, is_ours = school.run()["notes"], "copy" not in name
    assert (file.with_name(name).exists(), any(name in note for note in notes)) == (not is_ours, not is_ours)


def test_somebody_else_s_file_that_holds_the_text_is_named_and_left(school):
    school.run()
    (file,) = school.dataset.rglob("*.parquet")
    pq.write_table(pq.read_table(file, columns=["text"]), school.dataset / "mine.parquet")
    (school.dataset / "notes.parquet").write_text("not a table")
    assert "notes" not in school.command("forget", "--learner", "Sara", fails="mine.parquet")
    (school.dataset / "notes.parquet").unlink()
    assert anywhere_under(school.dataset, "Tallv") == [school.dataset / "mine.parquet"]


def test_upkeep_keeps_a_removed_text_for_as_long_as_the_dataset_does(school, monkeypatch):
    school.configure(sources=[{"path": "inbox", "mirror": True}])
    school.write("a.csv", by("Sara", SECRET) + by("Omar", *(f"Mening {number}." for number in range(9))))
    school.run()
    school.write("a.csv", by("Omar", HOME))
    with pytest.raises(GateError):
        school.run()
    monkeypatch.setattr(upkeep, "_KEEP_RETIRED", timedelta(days=-1))
    upkeep.upkeep(school.pipeline)
    school.command("forget", "--learner", "Sara")
    assert (len(school.rows()), anywhere_under(school.dataset, "Tallv")) == (9, [])
    school.configure(gate={"max_removed": 1}).run()
    upkeep.upkeep(school.pipeline)
    assert school.store.answers().scan().collect()["text"].to_list() == [HOME]


def test_upkeep_keeps_an_old_version_that_is_published_while_its_edit_is_pending(school, monkeypatch):
    school.configure(columns={"id": "nr"}).run()
    school.write("a.csv", by("Sara", DOG))
    school.ingest()
    publish.publish(school.pipeline)
    monkeypatch.setattr(upkeep, "_KEEP_RETIRED", timedelta(days=-1))
    upkeep.upkeep(school.pipeline)
    publish.publish(school.pipeline)
    assert school.column() == [SECRET, HOME]


def test_the_sources_of_a_pipeline_that_was_never_switched_on_are_not_fetched(school, hub):
    school.beside("off", enabled=False, sources=[{"hub": "lab/answers"}])
    school.command("forget", "--learner", "Sara")
    assert hub.requests == []


def test_a_destination_that_the_config_no_longer_names_is_erased_from_but_not_by_a_copy(school, tmp_path):
    old = tmp_path / "old"
    school.configure(publish={"folder": str(old)}).run()
    school.configure(publish={"folder": "new"}).run()
    copy = shutil.copytree(school.folder, tmp_path / "copy")
    command("forget", "--learner", "Omar", "--config", copy / "cefrflow.yaml")
    assert "where it used to publish" in school.command("forget", "--learner", "Sara")
    assert [row["text"] for row in read_dataset(old)] == [HOME]


def test_no_file_is_built_again_and_again_after_an_erasure(school, monkeypatch):
    school.run()
    forget(school.pipeline, learners=["Sara"])
    assert school.run()["commit"] is None
    upkeep.upkeep(school.pipeline)
    monkeypatch.setattr("cefrflow.publishing.subsets.write_part", None)
    assert school.run()["commit"] is None


def test_a_reject_keeps_nothing_of_a_first_row_or_a_misplaced_text(school):
    school.configure(columns={"id": "nr"}).write("headless.csv", "Sara Berg,Tallvägen\n")
    school.write("swapped.csv", [{"nr": "Tallvägen " * 30, "text": "7"}])
    school.write("a.csv", by("Omar", HOME))
    school.ingest()
    assert (len(school.rejects()), anywhere_under(school.folder / "data", "Tallv")) == (2, [])
    assert "Sara Berg" in school.command("check", fails="failed")


def test_a_repo_that_another_pipeline_wrote_is_neither_edited_nor_squashed(school, hub):
    school.configure(publish={"repo": REPO}).run()
    before = list(hub.dataset(REPO).history)
    rename(school)
    school.ingest()
    school.command("forget", "--learner", "Sara", "--squash", fails="cefrflow adopt renamed")
    assert hub.dataset(REPO).history == before


def test_every_file_is_found_though_the_hub_cuts_its_lists_short(school, hub):
    school.configure(publish={"repo": REPO}).run()
    hub.most_siblings, hub.tree_page = 1, 2
    assert forget(school.pipeline, learners=["Sara"]).published_rows == 1
    assert anywhere_under(hub.dataset(REPO).save(school.folder / "copy"), "Tallv") == []


def test_a_squash_fails_and_names_each_other_ref_that_holds_the_text(school, hub):
    school.configure(publish={"repo": REPO}).write("a.csv", by("Omar", HOME))
    school.run()
    repo = hub.dataset(REPO)
    repo.refs["refs/tags/before"] = list(repo.history)
    school.write("b.csv", by("Sara", SECRET))
    school.run()
    (data,) = (data for path, data in repo.files.items() if path.endswith(".parquet"))
    repo.refs |= {"refs/pr/1": list(repo.history), "refs/convert/parquet": [("c" * 40, "", {"0000.parquet": data})]}
    assert "refs/pr/1" in school.command("forget", "--learner", "Sara")
    repo.refs["refs/heads/after"] = list(repo.history)  # clean itself, but not its ancestors
    said = school.command("forget", "--learner", "Sara", "--squash", fails="not complete")
    assert [ref for ref in repo.refs if ref in said] == ["refs/pr/1", "refs/convert/parquet", "refs/heads/after"]
    assert len(repo.history) == 1
    repo.refs = {"refs/tags/before": repo.refs["refs/tags/before"]}
    school.command("forget", "--learner", "Sara", "--squash")


@pytest.mark.parametrize(("erased_in", "elsewhere"), [("de", "any"), ("any", "de"), ("de", "en")])
def test_an_erased_sentence_leaves_a_pipeline_that_splits_by_other_rules(project, erased_in, elsewhere):
    answer = "Obst usw.\nIch wohne im 2. Stock bei Sara Berg. Es ist laut."
    project.configure(split="sentences", language=erased_in).write("a.csv", [answer])
    other = project.beside("second", language=elsewhere)
    project.run()
    other.run()
    project.command("forget", "--id", next(row["id"] for row in project.rows() if "Sara" in row["text"]))
    assert sorted(other.column()) == ["Es ist laut.", "Obst usw."]
    other.run()
    assert sorted(other.column()) == ["Es ist laut.", "Obst usw."]
