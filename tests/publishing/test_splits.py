"""Near copies, and the splits that they must not leak between."""

import random

import numpy as np
import pytest

from cefrflow import samples
from cefrflow.corpus import copies
from cefrflow.corpus.likeness import copy_pairs
from cefrflow.errors import ConfigError
from cefrflow.grading.scales import LEVEL_SCALE
from cefrflow.publishing.splits import SPLITS
from cefrflow.training.examples import read_examples
from cefrflow.training.options import LabelledLayout
from support.project import anywhere_under

pytestmark = pytest.mark.slow
ESSAYS = [row["text"] for row in samples.read("ielts")]
SHARES = {"splits": {"validation": 0.25, "test": 0.25}}


def reworded(text, seed=0):
    words, chance = text.split(), random.Random(seed)
    for place in chance.sample(range(len(words)), len(words) // 20):
        words[place] = chance.choice(["thing", "very", "people", "make"])
    return " ".join(words)


def originals(project):
    texts = {row["id"]: row["text"] for row in project.rows()}
    return {row["text"]: texts[row["duplicate_of"]] for row in project.rows() if row["duplicate_of"]}


def placed(project, config="default"):
    return {row["id"]: (split, row) for split in SPLITS for row in project.rows(config, split)}


def test_one_word_in_twenty_is_a_copy_and_the_same_question_or_a_stock_sentence_is_not():
    question = ESSAYS[0]
    answers = [(text, None) for text in (*ESSAYS, *map(reworded, ESSAYS), *["I do not know the answer."] * 2)]
    answers += [(f"{question} {ending}", question) for ending in ("I agree.", "I disagree.")]
    assert list(copy_pairs(answers)) == [(len(ESSAYS) + place, place) for place in range(len(ESSAYS))]


@pytest.mark.parametrize("at_a_time", [2, 1000])
def test_a_copy_names_the_first_text_and_a_night_examines_only_new_ones(project, monkeypatch, at_a_time):
    monkeypatch.setattr(copies, "_AT_A_TIME", at_a_time)
    first, second, third = ESSAYS[0], reworded(ESSAYS[0]), reworded(ESSAYS[0], 1)
    project.write("a.csv", [first, *ESSAYS[1:4], second, "Hej.", "Hej."])
    project.run()
    examined, bands_of = [], copies.bands_of
    monkeypatch.setattr(copies, "bands_of", lambda answers: bands_of(examined.extend(answers) or examined))
    project.write("b.csv", [third])
    project.run()
    assert (originals(project), len(project.rows()), examined) == ({second: first, third: first}, 8, [(third, None)])


def test_an_erased_original_is_not_pointed_at_and_new_ids_make_no_copies(project):
    first, second, third = ESSAYS[0], reworded(ESSAYS[0]), ESSAYS[0] + " The end."
    project.write("a.csv", [{"text": text, "nr": f"n{len(text)}"} for text in (first, second, third, ESSAYS[1])])
    project.run()
    erased = dict(project.stored("text", "id"))[first]
    project.command("forget", "--id", erased)
    assert anywhere_under(project.dataset, erased) == []
    project.run()
    assert originals(project) == {third: second}
    project.configure(columns={"id": "nr"}).run()
    assert originals(project) == {third: second}


def test_a_split_follows_the_learner_in_every_config_and_stays(project, gemma):
    annotators = {
        "sentences": project.settings["annotator"] | {"split": "sentences"},
        "vectors": {"kind": "vectors", "model": str(gemma)},
    }
    project.configure(annotators=annotators, columns={"learner": "elev"}, keep=["nr"], publish=SHARES)
    answers = [{"text": f"Jag är {n}. Hej {n}!", "elev": n % 60, "nr": n % 60} for n in range(240)]
    project.write("a.csv", answers[:120])
    project.run()
    before = {name: split for name, (split, _) in placed(project, "vectors").items()}
    project.write("b.csv", answers[120:])
    project.run()
    vectors = placed(project, "vectors")
    assert before.items() < {name: split for name, (split, _) in vectors.items()}.items()
    assert len({(row["nr"], split) for split, row in vectors.values()}) == 60
    assert [vectors[row["document_id"]][0] == split for split, row in placed(project, "sentences").values()] == [
        True
    ] * 480
    project.command("forget", "--learner", "7")
    for split in ("train", "validation", "test"):
        ids = [row["id"] for row in project.rows("vectors", split)]
        assert len(ids) > 8
        assert ids == list(np.array(sorted(ids))[np.random.default_rng(42).permutation(len(ids))])


def test_a_copy_of_a_text_in_another_split_goes_to_overlap(project, hub, tmp_path):
    import datasets

    def published():
        loaded = datasets.load_dataset("school/levels", cache_dir=tmp_path / hub.dataset("school/levels").sha)
        return {row["id"]: (split, row["duplicate_of"]) for split, rows in loaded.items() for row in rows}

    project.configure(publish=SHARES | {"repo": "school/levels"}).write("a.csv", ESSAYS[:30])
    project.run()
    before = published()
    project.write("b.csv", list(map(reworded, ESSAYS[:30])))
    project.run()
    after = published()
    new = [after[name] for name in after.keys() - before.keys()]
    assert (before.items() < after.items(), len(new)) == (True, 30)
    assert {split == "overlap" or split == before[original][0] for split, original in new} == {True}
    assert 0 < sum(split == "overlap" for split, _ in new) < 30


@pytest.mark.parametrize("shares", [{"test": 0.6, "validation": 0.4}, {"train": 0.5, "test": 0.1}, {"dev": 0.1}])
def test_shares_that_cannot_be_are_refused(project, shares):
    with pytest.raises(ConfigError, match=r"publish\.splits"):
        _ = project.configure(publish={"splits": shares}).pipeline


def test_training_keeps_near_copies_together(project):
    file = project.write("a.csv", [{"text": text, "level": "B1"} for text in (*ESSAYS[:2], reworded(ESSAYS[0]))])
    assert list(read_examples([file], LabelledLayout(), LEVEL_SCALE).groups) == [0, 1, 0]
