"""`cefrflow compare`, and what a change of model says."""

import json
from collections import Counter

import pytest
import torch
from sklearn.metrics import cohen_kappa_score

from cefrflow import samples
from cefrflow.grading.levels import LEVELS
from support import tiny_models
from support.project import NAME, files_under
from support.reviewing import review

ROWS = samples.read("swedish")[::2]


@pytest.fixture
def other(tmp_path, bert):
    prototypes = torch.randn(6, 3, tiny_models.WIDTH, generator=torch.Generator().manual_seed(5))
    return str(tiny_models.save_prototype(tmp_path / "other", bert, prototypes))


def places(rows, column="level"):
    return [LEVELS.index(row[column]) for row in sorted(rows, key=lambda row: row["id"])]


@pytest.mark.slow
def test_two_graders_are_compared_with_each_other_and_with_the_labels(project, other):
    first = project.settings["annotator"]
    project.configure(annotators={"a": first, "b": first | {"model": other}}).write("a.csv", ROWS)
    project.run()
    review(project, ROWS[0]["text"], "C2", annotator="a")
    project.run()
    before = files_under(project.folder)
    (found,) = json.loads(project.command("compare", NAME, "a", "b", "--json"))
    a, b = places(project.rows("a")), places(project.rows("b"))
    steps = [two - one for one, two in zip(a, b, strict=True)]
    assert (found["texts"], found["higher"], found["lower"]) == (
        60,
        sum(s > 0 for s in steps),
        sum(s < 0 for s in steps),
    )
    assert found["mean_shift"] == pytest.approx(sum(steps) / 60, abs=1e-4)
    table = {
        (one, two): count
        for one, row in zip(found["grades"], found["table"], strict=True)
        for two, count in zip(found["grades"], row, strict=True)
        if count
    }
    assert table == Counter((LEVELS[one], LEVELS[two]) for one, two in zip(a, b, strict=True))
    truth = places([row | {"level": row["reviewed_label"] or row["label"]} for row in project.rows("a")])
    kappa = cohen_kappa_score(truth, b, labels=range(6), weights="quadratic")
    assert (found["labelled"], found["against_labels"]["second"]["qwk"]) == (60, pytest.approx(kappa, abs=1e-4))
    furthest = found["most_different"][0]
    assert abs(LEVELS.index(furthest["first"]) - LEVELS.index(furthest["second"])) == max(map(abs, steps)) > 0
    assert furthest["text"] in project.command("compare", NAME, "a", "b")
    assert files_under(project.folder) == before


def test_a_change_of_model_says_how_many_grades_changed_and_which_way(project, other, hub, load_dataset, tmp_path):
    project.configure(publish={"repo": "school/levels"}).write("a.csv", ROWS)
    project.run()
    project.command("compare", NAME, fails="has published with another model")
    old = places(load_dataset("school/levels"))
    published = project.configure(annotator={"model": other}).run()
    steps = [two - one for one, two in zip(old, places(load_dataset("school/levels")), strict=True)]
    up, down = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    said = f"{up + down} of 60 grades changed: {up} up and {down} down"
    assert said in published["notes"][0]
    assert said in hub.dataset("school/levels").history[-1][1]
    assert said in project.command("compare", NAME)
    project.write("b.csv", ["En ny mening."])
    project.run()
    project.command("report", "-o", tmp_path / "report.html")
    assert said in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_bands_and_sentences_meet_as_the_levels_of_whole_answers(project, band, gemma, essays):
    annotators = {
        "sentences": project.settings["annotator"] | {"split": "sentences"},
        "band": {"kind": "band", "model": str(band), "precision": "fp32"},
        "gemma": {"kind": "vectors", "model": str(gemma)},
    }
    project.configure(annotators=annotators).write("a.csv", [{"text": text, "band": 7} for text in essays[0][:3]])
    project.run()
    (found,) = json.loads(project.command("compare", NAME, "sentences", "band", "--json"))
    means = {}
    for row in project.rows("sentences"):
        means.setdefault(row["document_id"], []).append(LEVELS.index(row["level"]))
    steps = [
        LEVELS.index(row["level"]) - int(sum(own := means[row["id"]]) / len(own) + 0.5) for row in project.rows("band")
    ]
    assert (found["scale"], found["averages_sentences"], found["texts"], found["labelled"]) == ("level", True, 3, 3)
    assert found["mean_shift"] == pytest.approx(sum(steps) / 3, abs=1e-4)
    project.command("compare", NAME, "band", "gemma", fails="gemma gives no grades")
    project.command("compare", NAME, "band", "bnad", fails="no annotator bnad")
