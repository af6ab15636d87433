"""Erasure."""

import pyarrow.parquet as pq
import pytest

from cefrflow import samples
from cefrflow.errors import GateError
from cefrflow.privacy.forget import forget
from cefrflow.publishing.publish import publish
from support.hub import Fault
from support.project import anywhere_under, read_dataset

SECRET = "Min hemliga adress är Tallvägen."
OTHERS = [row["text"] for row in samples.read("swedish")[:8]]


def answers(*extra):
    return [{"text": text, "elev": "Omar"} for text in OTHERS] + [{"text": text, "elev": "Sara Berg"} for text in extra]


@pytest.fixture
def school(project):
    project.configure(columns={"learner": "elev"}).write("a.csv", answers(SECRET, OTHERS[0]))
    project.run()
    return project


@pytest.mark.slow
def test_a_learner_is_gone_from_every_file_and_stays_gone(school):
    orphan = school.folder / "data/nightly/answers/left-by-a-killed-writer.parquet"
    pq.write_table(school.store.answers().scan().collect().to_arrow(), orphan)
    gone = forget(school.pipeline, learners=[" sara  BERG"])
    assert (gone.texts, gone.published_rows, gone.source_files) == (2, 2, [str(school.inbox / "a.csv")])
    assert anywhere_under(school.folder / "data", "Tallv") == []
    assert school.results.scan().collect().height == len(OTHERS)  # the shared result stays
    assert SECRET in (school.inbox / "a.csv").read_text()
    assert school.run()["commit"] is None

    school.write("b.csv", answers(SECRET, "Något helt nytt om Tallvägen."))
    school.run()
    assert (school.ingested["refused"], school.ingested["rejected"], school.rejects()) == (2, 0, [])
    assert school.column() == sorted(OTHERS)
    assert anywhere_under(school.folder / "data", "Tallv") == []


@pytest.mark.slow
def test_earlier_versions_rejects_and_other_models_results_go_too(project):
    project.configure(columns={"id": "nr", "learner": "elev"})
    project.write("a.csv", [{"nr": 1, "elev": "Sara", "text": SECRET}])
    project.run()
    project.write("a.csv", [{"nr": 1, "elev": "Sara", "text": OTHERS[0]}, {"nr": 2, "elev": "Sara", "text": ""}])
    project.configure(annotator={"max_tokens": 50}).run()
    forget(project.pipeline, learners=["Sara"])
    assert anywhere_under(project.folder / "data", "Tallv") == []
    assert (project.rejects(), project.rows(), project.results.scan().collect().height) == ([], [], 0)


@pytest.mark.parametrize("rest", ["", f" {OTHERS[0]}"])
@pytest.mark.slow
def test_one_sentence_can_be_erased_and_a_re_export_does_not_bring_it_back(project, rest):
    project.configure(split="sentences").write("a.csv", [SECRET + rest, OTHERS[1]])
    project.run()
    forget(project.pipeline, ids=[row["id"] for row in project.rows() if row["text"] == SECRET])
    project.write("b.csv", [SECRET + rest])
    project.run()
    assert project.column() == sorted(filter(None, [rest.strip(), OTHERS[1]]))
    assert anywhere_under(project.folder / "data", "Tallv") == []


def test_a_model_change_does_not_hold_it_up_even_if_the_model_is_missing(school):
    before = school.rows()
    school.configure(annotator={"model": "./not-there"})
    forget(school.pipeline, ids=[row["id"] for row in before if row["text"] == SECRET])
    assert school.rows() == [row for row in before if row["text"] != SECRET]


@pytest.mark.slow
def test_the_gate_does_not_hold_it_up_and_nothing_else_slips_through(school):
    school.configure(sources=[{"path": "inbox", "mirror": True}]).run()
    school.write("a.csv", answers()[:1])
    with pytest.raises(GateError):
        school.run()
    assert forget(school.pipeline, learners=["Sara Berg"]).published_rows == 2
    assert school.column() == sorted(OTHERS)


def test_a_shuffled_dataset_is_in_the_right_order_afterwards(vector_project, load_dataset):
    vector_project.write("a.csv", OTHERS)
    vector_project.run()
    before = {row["id"]: row for row in vector_project.rows()}
    forget(vector_project.pipeline, ids=[before.popitem()[0]])
    dataset = load_dataset(vector_project.dataset)
    assert list(dataset["id"]) == list(dataset.sort("id").shuffle(seed=42)["id"])
    assert {row["id"]: row for row in vector_project.rows()} == before
    assert vector_project.run()["commit"] is None


def test_the_hub_s_history_is_squashed_only_on_request(school, hub):
    school.configure(publish={"repo": "school/levels", "pseudonymize": "none"}).run()
    repo = hub.dataset("school/levels")
    said = school.cli("forget", "--learner", "Sara Berg").stdout
    assert "2 stored texts and 2 published rows" in said
    assert "still holds erased rows" in said
    assert "a.csv" in said
    assert len(repo.history) == 3
    school.cli("forget", "--learner", "Sara Berg", "--squash")
    assert len(repo.history) == 1
    assert sorted(row["text"] for row in read_dataset(repo.save(school.folder / "copy"))) == sorted(OTHERS)


def test_an_erasure_during_a_publish_is_not_undone_by_it(project, hub):
    project.configure(columns={"learner": "elev"}, publish={"repo": "school/levels", "pseudonymize": "none"}).write(
        "a.csv", answers(SECRET)
    )
    project.ingest()
    project.compute()
    elsewhere = project.pipeline.model_copy(
        update={"publish": project.pipeline.publish.model_copy(update={"repo": None})}
    )
    hub.faults.append(Fault("/commit/", before=lambda: forget(elsewhere, learners=["Sara Berg"])))
    publish(project.pipeline)
    rows = read_dataset(hub.dataset("school/levels").save(project.folder / "copy"))
    assert sorted(row["text"] for row in rows) == sorted(OTHERS)
