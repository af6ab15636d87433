"""A level for an answer, and for a learner. The texts are model-written."""

from random import Random

import numpy as np
import polars as pl
import pytest

import cefrflow
from cefrflow import samples
from cefrflow.grading.answers import Combination, Profiles
from cefrflow.grading.calibration import Calibration
from cefrflow.grading.progress import Estimate
from cefrflow.runner.upkeep import upkeep
from support.project import NAME, anywhere_under
from support.reviewing import queued, review

SENTENCES = [row["text"] for row in samples.read("swedish")]
IELTS = samples.read("ielts")


def exported(project, by):
    project.command("export", NAME, "--by", by, "-o", path := project.folder / "out.parquet")
    return pl.read_parquet(path).to_dicts()


def test_several_sentences_are_graded_each_and_a_sentence_s_calibration_is_not_theirs(prototype, tmp_path):
    model, some = cefrflow.load("prototype", prototype, precision="fp32"), SENTENCES[::4]
    *each, whole = model.annotate([*some, " ".join(some)]).to_pylist()
    tokens = [row["tokens"] for row in each]
    assert (whole["tokens"], whole["flags"]) == (sum(tokens), [])
    mean = np.mean([row["expected_level"] for row in each])
    assert whole["expected_level"] == pytest.approx(mean, abs=0.1)
    for combined in (False, True):
        fitted = Calibration(kind="prototype", labels=99, temperature=2, reach=0.5, review_above=1, combined=combined)
        model.annotator = model.annotator.having(fitted=fitted)
        assert model.annotate([some[0], " ".join(some)])["calibrated"].to_pylist() == [not combined, combined]


@pytest.mark.slow
def test_a_row_made_by_split_is_not_split_again_nor_mistaken_for_the_same_words_whole(project):
    text, own = "Ich wohne seit dem 3. Mai here in the town and it is good.", project.settings["annotator"]
    project.configure(language="de", annotators={"split": own | {"split": "sentences"}, "whole": own})
    project.write("a.csv", [text, "Nur ein Satz."])
    project.run()
    split, whole = ({row["text"]: row["tokens"] for row in project.rows(name)} for name in ("split", "whole"))
    assert (project.computed, whole[text] > split[text], split["Nur ein Satz."]) == (3, True, whole["Nur ein Satz."])
    upkeep(project.pipeline)
    assert project.compute() == []


@pytest.mark.slow
def test_an_answer_s_level_is_fitted_once_there_are_labels_enough(project):
    """Longer answers are better, whatever their sentences are."""
    chance = Random(0)
    rows = [
        {
            "text": " ".join(chance.sample(SENTENCES, [2, 6, 18][n % 3])),
            "label": ["A2", "B1", "B2"][n % 3],
            "elev": n % 3,
        }
        for n in range(60)
    ]
    project.configure(split="sentences", columns={"learner": "elev"}).write("a.csv", rows[:45])
    project.run()
    assert set(project.column("document_calibrated")) == {False}
    project.write("b.csv", rows[45:])
    project.run()
    answers, sentences = {row["id"]: row for row in exported(project, "document")}, project.rows()
    assert sorted(row["text"] for row in answers.values()) == sorted(row["text"] for row in rows)
    assert np.mean([row["level"] == row["label"] and row["calibrated"] for row in answers.values()]) > 0.9
    assert sum(row["sentences"] for row in answers.values()) == len(sentences)
    for end in ("level", "level_low", "level_high", "calibrated"):
        assert [row[f"document_{end}"] for row in sentences] == [answers[row["document_id"]][end] for row in sentences]
    assert [(row["learner"], row["level"]) for row in exported(project, "learner")] == [
        ("0", "A2"),
        ("1", "B1"),
        ("2", "B2"),
    ]
    assert project.run()["commit"] is None


def test_fitted_ranges_hold_on_unseen_answers():
    def drawn(count, random):
        truth, whose = random.integers(1, 5, count), np.arange(count).repeat(10)
        levels = random.normal(1 + 0.4 * truth + random.normal(0, 0.3, count), 0.8, (10, count)).T.ravel()
        return Profiles.of(levels, random.integers(5, 30, len(whose)), whose), truth

    random = np.random.default_rng(0)
    combination, (profiles, truth) = Combination.fit(*drawn(400, random)), drawn(3000, random)
    fitted, plain = combination.grades(profiles), Combination().grades(profiles)
    assert np.mean((fitted.low <= truth) & (truth <= fitted.high)) == pytest.approx(0.9, abs=0.03)
    assert abs(np.mean(fitted.top - truth)) < 0.2 < abs(np.mean(plain.top - truth))


def test_a_learner_s_range_narrows_and_noise_is_seldom_called_a_change():
    random = np.random.default_rng(0)

    def month(count, level=3):
        return Estimate.of(random.normal(level, 0.6, count), np.full(count, 0.45))

    margins = [Estimate.of(np.zeros(count), np.ones(count)).margin for count in (1, 4, 16, 10_000)]
    assert margins == sorted(set(margins), reverse=True) and margins[-1] > 0.5
    assert np.mean([month(4).trend_since(month(3)) != "within noise" for _ in range(1000)]) < 0.06
    assert (month(9, 4.5).trend_since(month(9)), month(9, 1.5).trend_since(month(9))) == ("up", "down")


@pytest.mark.slow
def test_a_flagged_essay_needs_review_first_and_stays_out_of_its_learner_s_band(project, band):
    rows = [
        {"question": row["question"], "text": row["text"], "elev": "Åsa Zetterlund", "dag": f"2026-0{1 + n // 3}-10"}
        for n, row in enumerate(IELTS[:5])
    ]
    rows += [rows[4] | {"text": f"{IELTS[3]['text']} " * 3}, rows[0] | {"elev": "=Omar", "text": IELTS[1]["text"]}]
    project.configure(columns={"learner": "elev", "date": "dag"}).write("a.csv", rows)
    project.ingest()
    (project.inbox / "a.csv").rename(project.folder / "a.csv")
    project.configure(annotator={"kind": "band", "model": str(band)}).run()
    (flagged,) = (row for row in project.rows() if "repeated" in row["flags"])
    assert (flagged["needs_review"], queued(project)[0].id) == (
        True,
        flagged["id"],
    )
    review(project, IELTS[4]["text"], "9.0")
    _, january, february = exported(project, "learner")
    assert [(row["learner"], row["month"], row["texts"], row["left_out"]) for row in (january, february)] == [
        ("Åsa Zetterlund", "2026-01", 3, 0),
        ("Åsa Zetterlund", "2026-02", 2, 1),
    ]
    mu = {row["text"]: row["mu"] for row in project.rows()}
    assert february["estimate"] == pytest.approx((mu[IELTS[3]["text"]] + 9) / 2, abs=0.3)
    assert (january["trend"], february["change"]) == (
        None,
        pytest.approx(february["estimate"] - january["estimate"], abs=0.02),
    )
    assert anywhere_under(project.dataset, "Zetterlund") == []

    project.command("forget", "--learner", "åsa zetterlund")
    (project.folder / "a.csv").rename(project.inbox / "again.csv")
    project.run()
    assert [row["learner"] for row in exported(project, "learner")] == ["=Omar"]
    assert anywhere_under(project.folder / "data", "Zetterlund") == []
