"""Which texts a teacher gets, and what their random draws say of a model."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from cefrflow import samples
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import InputError
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE
from cefrflow.privacy.forget import forget
from cefrflow.publishing.memory import last_publish
from cefrflow.report.overview import without_airflow
from cefrflow.report.summary import current_summary
from cefrflow.report.verdict import verdicts_on
from cefrflow.results.pin import keep_calibration
from cefrflow.results.pinning import Pinning
from cefrflow.review import claims
from cefrflow.review.audit import MISSED, RIGHT, Checked
from cefrflow.review.labelled import labelled_texts
from cefrflow.review.search import Search
from cefrflow.training.from_draws import calibrate_on_draws
from support.project import anywhere_under
from support.reviewing import desk, grade, grade_draws, queued, review

TEXTS = [row["text"] for row in samples.read("swedish")]


@pytest.fixture
def school(project):
    project.write("a.csv", [*TEXTS, *(f"{text} Nej." for text in TEXTS[:40])])
    project.configure(split="sentences").run()
    return project


def pinning(project):
    return Pinning.of(project.pipeline.branch(), Corpus(project.store))


def test_the_queue_has_the_least_certain_first_and_each_wording_once(project):
    project.configure(columns={"id": "nr"}).write(
        "a.csv", [{"nr": n, "text": text} for n, text in enumerate([*TEXTS[:12], TEXTS[0]])]
    )
    project.run()
    rows = {row["text"]: row for row in project.rows()}

    def expected_miss(text):
        top = LEVELS.index(rows[text]["level"])
        return sum(chance * abs(place - top) for place, chance in enumerate(rows[text]["probabilities"]))

    texts = queued(project, count=20)
    hard = [text.text for text in texts if not text.is_drawn]
    assert (sorted(text.text for text in texts), len(hard)) == (sorted(TEXTS[:12]), 9)
    assert hard == sorted(hard, key=expected_miss, reverse=True)
    assert texts[0].graded.chances == pytest.approx(rows[texts[0].text]["probabilities"], abs=1e-3)

    stale = desk(project).pinning.tally().shortlists
    grade(project, texts[0], "C2")
    gone = next(text for text in texts[1:] if text.text != TEXTS[0])
    forget(project.pipeline, ids=[gone.id])
    assert (anywhere_under(project.folder / "data", gone.wording), last_publish(project.store).rows) == ([], 12)
    assert {text.id for text in desk(project).queue(stale, 20).texts} == {text.id for text in texts[1:]} - {gone.id}


@pytest.mark.slow
def test_teachers_who_come_at_once_get_different_texts_until_their_claims_lapse(school, monkeypatch):
    names = ["maja", "omar", "anna"]
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda name: [text.id for text in queued(school, name)], names))
    assert len({key for page in pages for key in page}) == 30
    monkeypatch.setattr(claims, "_HELD_FOR", -timedelta(seconds=1))
    assert [[text.id for text in queued(school, name)] for name in names] == pages
    assert queued(school, "late")[0].id in {page[0] for page in pages}


def test_draws_do_not_depend_on_doubt_and_keep_the_grade_that_was_given_unseen(school):
    lists = desk(school).pinning.tally().shortlists
    places = {text.id: place for place, text in enumerate(lists["doubt"].texts)}
    first = [places[text.id] / len(places) for text in lists["luck"].texts[:50]]
    assert 0.4 < sum(first) / 50 < 0.6
    hard, drawn, *_ = queued(school)
    assert (hard.is_drawn, drawn.is_drawn, drawn.graded) == (False, True, None)
    grade(school, hard, "A1")
    grade(school, drawn, "B1")
    grade(school, desk(school).search(Search(id=drawn.id)).texts[0], "C1")
    labels = labelled_texts(school.pipeline, LEVEL_SCALE).select("text", "label", "reviewed_label").rows()
    assert set(labels) == {(hard.text, None, "A1"), (drawn.text, "B1", "C1")}
    own = school.settings["annotator"]
    school.configure(annotators={"sentences": own, "whole": own | {"split": "none"}})
    assert [desk(school, annotator=name).counts["drawn"] for name in ("sentences", "whole")] == [1, 0]


@pytest.mark.slow
def test_ranges_that_fail_on_the_draws_are_reported_and_calibrating_mends_them(school):
    def look():
        return current_summary(school.pipeline).branches["default"].audit, [
            verdict.headline for verdict in verdicts_on(without_airflow(school.pipeline))
        ]

    grade_draws(school, 20)
    with pytest.raises(InputError, match="20 random draws can be used"):
        calibrate_on_draws(pinning(school))
    chance = random.Random(0)
    grade_draws(school, 100, lambda _number: chance.choice(LEVELS))
    narrow = replace(calibrate_on_draws(pinning(school)), reach=0)
    keep_calibration(school.store, pinning(school).pin, narrow)
    school.run()
    audit, said = look()
    drawn = [row for row in school.rows() if row["reviewed_label"]]
    assert (
        audit.drawn.accuracy
        == audit.drawn.coverage
        == pytest.approx(sum(row["level"] == row["reviewed_label"] for row in drawn) / 100)
    )
    assert "The 90% ranges do not hold" in said
    calibrate_on_draws(pinning(school))
    audit, said = look()
    assert (audit.drawn.coverage >= 0.9, said[1:]) == (True, ["The dataset is not up to date"])
    school.run()
    assert (school.computed, set(school.column("calibrated"))) == (0, {True})
    school.configure(annotator={"max_tokens": 50}).run()
    assert set(school.column("calibrated")) == {False}


@pytest.mark.parametrize(
    ("missed", "texts", "alarms"), [(1, 1, False), (10, 50, False), (12, 50, True), (150, 1000, True), (0, 0, False)]
)
def test_an_alarm_takes_more_misses_than_chance_explains(missed, texts, alarms):
    assert Checked(outcomes={MISSED: missed, RIGHT: texts - missed}).is_too_low == alarms


@pytest.mark.slow
def test_search_gives_the_sentences_that_match_and_my_reviews_page_by_time(school):
    def found(**terms):
        return [text.text for text in desk(school).search(Search(**terms)).texts]

    assert set(found(words="nej.")) == {"Nej."}
    answer = next(row["document_id"] for row in school.rows() if row["text"] == "Nej.")
    assert (len(found(id=answer)), found(words="(?!"), found(learner="nobody")) == (2, [], [])
    for text in TEXTS[50:62]:
        review(school, text, "B1")
    first = desk(school).mine()
    review(school, TEXTS[60], None)
    assert [text.text for text in (*first.texts, *desk(school).mine(first.goes_on).texts)] == TEXTS[61:49:-1]
