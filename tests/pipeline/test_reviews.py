"""Corrections: stored, published, erased and kept up."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl
import pytest

from cefrflow.errors import InputError
from cefrflow.grading.scales import LEVEL_SCALE
from cefrflow.privacy.forget import forget
from cefrflow.publishing.publish import publish
from cefrflow.review import reviews
from cefrflow.review.labelled import labelled_texts
from cefrflow.review.reviews import TextChanged, record_review
from cefrflow.runner import upkeep
from cefrflow.store import upgrades
from cefrflow.store.schemas import REVIEWS
from cefrflow.store.table import Table
from support.project import Project, anywhere_under
from support.reviewing import review, review_of

HOME, DOG, COLD = "Jag bor i Lund.", "Vi har en hund.", "Det är kallt i dag."


def answers(first=HOME):
    rows = [(first, "Sara", ""), (DOG, "Omar", "a2+"), (COLD, "Omar", "")]
    return [
        {"nr": number, "text": text, "elev": name, "level": level, "dag": f"2026-03-0{number}"}
        for number, (text, name, level) in enumerate(rows, 1)
    ]


def reviewed(project):
    return {row["text"]: row["reviewed_label"] for row in project.rows() if row["reviewed_label"] is not None}


@pytest.fixture
def school(project):
    project.configure(columns={"id": "nr", "learner": "elev", "date": "dag"}).write("a.csv", answers())
    project.run()
    return project


def test_a_correction_alone_is_committed_beside_the_grade_and_names_nobody(school):
    before, files = school.rows(), set(school.dataset.rglob("*.parquet"))
    review(school, HOME, "C2")
    assert publish(school.pipeline)["commit"]
    assert school.rows() == [before[0] | {"reviewed_label": "C2"}, *before[1:]]
    assert len(set(school.dataset.rglob("*.parquet")) - files) == 1
    assert school.store.reviews().scan().collect()["reviewer"].to_list() == ["maja.lind"]
    assert anywhere_under(school.dataset, "maja") == []
    assert publish(school.pipeline)["commit"] is None


def test_the_latest_review_counts_and_can_be_withdrawn(school):
    for text, label in [(HOME, "C2"), (HOME, "B1"), (DOG, "A1"), (DOG, None)]:
        review(school, text, label)
    school.run()
    assert reviewed(school) == {HOME: "B1"}


@pytest.mark.slow
def test_a_review_outlives_a_model_change_but_does_not_apply_to_an_edit(school):
    shown = review_of(school, HOME, "C2")
    review(school, HOME, "B1")
    school.configure(annotator={"max_tokens": 50}).run()
    assert reviewed(school) == {HOME: "B1"}

    school.write("a.csv", answers("Jag bor numera i Malmö."))
    school.ingest()
    publish(school.pipeline)
    assert reviewed(school) == {HOME: "B1"}  # the old version stands until the new one is graded
    school.run()
    assert (reviewed(school), labelled_texts(school.pipeline, LEVEL_SCALE)["text"].to_list()) == ({}, [DOG])
    with pytest.raises(TextChanged):
        record_review(school.pipeline, shown, "maja.lind")


def test_labelled_texts_have_either_label(school):
    review(school, HOME, "B1")
    found = labelled_texts(school.pipeline, LEVEL_SCALE)
    assert found.schema == dict.fromkeys(["text", "question", "learner", "label", "reviewed_label", "kept"], pl.String)
    assert found.drop("learner", "kept").rows() == [(HOME, None, None, "B1"), (DOG, None, "a2+", None)]
    assert found["learner"].to_list() == [learner for _, learner in school.stored("id", "learner")[:2]]


def test_forget_erases_reviews_from_every_file(school):
    late = review_of(school, HOME, "A1")
    review(school, HOME, "B1", "only.sara's.teacher")
    review(school, DOG, "B2")
    school.run()
    forget(school.pipeline, learners=["Sara"])
    assert anywhere_under(school.folder / "data", "only.sara") == []
    assert anywhere_under(school.folder / "data", late.wording) == []
    assert reviewed(school) == {DOG: "B2"}
    with pytest.raises(TextChanged):
        record_review(school.pipeline, late, "maja.lind")


@pytest.mark.slow
def test_upkeep_drops_a_review_with_its_text(school, monkeypatch):
    review(school, HOME, "B1")
    review(school, DOG, "B2")
    review(school, COLD, "A1")
    school.write("a.csv", answers("Jag bor numera i Malmö."))
    school.run()
    monkeypatch.setattr(upkeep, "_KEEP_RETIRED", timedelta(days=-1))
    upkeep.upkeep(school.pipeline)
    table = school.store.reviews()
    assert (sorted(table.scan().collect()["reviewed_label"]), len(table.files)) == (["A1", "B2"], 1)
    assert school.run()["commit"] is None


def test_reviewers_at_once_lose_nothing_and_leave_few_files(school, monkeypatch):
    monkeypatch.setattr(reviews, "_MOST_FILES", 3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: review(school, HOME, "B1", f"teacher {number}"), range(9)))
    review(school, HOME, "B2")
    table = school.store.reviews()
    assert table.scan().collect()["reviewer"].n_unique() == 10
    assert len(table.files) <= 3


def test_a_band_is_published_as_a_number_and_other_grades_are_refused(tmp_path, band):
    project = Project(tmp_path, "band", band)
    project.write("a.csv", [{"text": "I agree.", "question": "Why?"}])
    project.run()
    review(project, "I agree.", "6.5")
    for wrong in ("B1", "6.3", ""):
        with pytest.raises(InputError, match=r"must be one of 0\.0, 0\.5"):
            review(project, "I agree.", wrong)
    project.run()
    assert reviewed(project) == {"I agree.": 6.5}


def test_vectors_have_no_reviews(vector_project):
    vector_project.write("a.csv", [HOME])
    vector_project.run()
    assert "reviewed_label" not in vector_project.rows()[0]
    with pytest.raises(InputError, match="gives no grades"):
        review(vector_project, HOME, "B1")


def test_a_teacher_withdraws_only_their_own_review(school):
    for reviewer, label in [("maja", "B1"), ("omar", "C1"), ("anna", None)]:
        review(school, HOME, label, reviewer)
    school.run()
    assert reviewed(school) == {HOME: "C1"}
    review(school, HOME, None, "omar")
    school.run()
    assert reviewed(school) == {HOME: "B1"}


def test_a_withdrawal_in_a_released_store_still_withdraws_every_review(tmp_path):
    old = Table(str(tmp_path), REVIEWS, [])
    rows = [("a", "maja", "B1"), ("a", "omar", "C1"), ("a", "anna", None), ("b", "maja", None), ("b", "omar", "A1")]
    made = [
        {"id": key, "wording": key, "reviewer": reviewer, "reviewed_label": label, "reviewed_at": at}
        for at, (key, reviewer, label) in enumerate(rows)
    ]
    old.append(pl.DataFrame(made, pl.Schema(REVIEWS)))
    assert reviews.standing(upgrades._reviews(old)).select("id", "reviewed_label").rows() == [("b", "A1")]


def test_a_pipeline_that_splits_gives_its_answers_labels_and_its_sentences_reviews(school):
    school.configure(split="sentences").write(
        "b.csv", [{"nr": 4, "text": "Hej. Vem är du?", "elev": "", "level": "B1", "dag": "2026-03-04"}]
    )
    school.run()
    review(school, DOG, "A1")
    review(school, "Vem är du?", "A2")
    found = labelled_texts(school.pipeline, LEVEL_SCALE, "prototype")
    assert found.select("text", "label", "reviewed_label").rows() == [
        (DOG, "a2+", "A1"),
        ("Hej. Vem är du?", "B1", None),
        ("Vem är du?", None, "A2"),
    ]
    assert found["learner"].n_unique() == 2
