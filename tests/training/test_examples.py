"""Where labels come from, and how they are divided."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cefrflow.errors import ConfigError, InputError
from cefrflow.grading.scales import BAND_SCALE, LEVEL_SCALE
from cefrflow.training.examples import parse_labels, read_examples
from cefrflow.training.options import LabelledLayout
from cefrflow.training.splits import folds_of, gist, groups_of
from support.project import write

ROWS = [{"text": "Ett.", "label": "a1"}, {"text": "Två.", "label": "B2+"}]


def read(*origins, scale=LEVEL_SCALE, **columns):
    return read_examples(origins, LabelledLayout(**{f"{role}_column": name for role, name in columns.items()}), scale)


@given(
    st.lists(st.tuples(st.integers(0, 60), st.none() | st.integers(0, 30), st.integers(0, 5)), min_size=12),
    st.integers(0, 9),
)
def test_no_copy_and_no_learner_straddles_a_split(rows, seed):
    texts, learners, grades = zip(*rows, strict=True)
    groups = groups_of(texts, learners)
    assume(len(set(groups)) >= 5)
    folds = folds_of(groups, np.array(grades), seed)
    assert set(folds) == set(range(5))
    for values in (texts, learners):
        assert len({pair for pair in zip(values, folds, strict=True) if pair[0] is not None}) == len(
            set(values) - {None}
        )


def test_folds_are_even_in_size_and_in_grades():
    grades = np.repeat([0, 1, 2], [5, 10, 85])
    folds = folds_of(np.arange(100), grades, seed=0)
    assert {tuple(np.bincount(grades[folds == fold])) for fold in range(5)} == {(1, 2, 17)}


def test_copies_and_learners_are_found_as_people_type_them(tmp_path):
    assert gist("Hej,  då!") == gist("hej då")
    rows = [("Hej då.", "Sara"), ("HEJ DÅ", "Ali"), ("Tack.", " ali "), ("Ja.", ""), ("Nej.", "")]
    file = write(tmp_path / "a.csv", [{"text": text, "label": "A1", "elev": who} for text, who in rows])
    assert read(file, learner="elev").groups.tolist() == [0, 0, 0, 1, 2]


def test_low_and_high_labels(tmp_path):
    file = write(tmp_path / "a.csv", "text;Label High;label_low\nEtt.;B1;A2\nTvå.;B1;\nTre.;A2;B2\n")
    examples = read(file)
    assert (examples.lows.tolist(), examples.truth.tolist()) == ([1, 2, 1], [2, 2, 3])
    assert examples.targets.tolist() == [2, 2.5, 2.5]


def test_a_correction_wins_and_is_no_fair_sample(tmp_path):
    file = write(
        tmp_path / "a.csv", 'text,band,label,reviewed_label\nOne.,5,6,\nTwo.,5,6,7\nThree.,5,,"7,5"\nFour.,5,,\n'
    )
    examples = read(file, scale=BAND_SCALE)
    assert (examples.truth.tolist(), examples.is_random.tolist(), examples.skipped) == (
        [12, 14, 15],
        [True, True, False],
        1,
    )


def test_a_model_s_own_grades_are_not_taken_for_labels(tmp_path):
    file = write(tmp_path / "graded.csv", "text,input_level,level,needs_review\nEtt.,A1,B2,false\n")
    with pytest.raises(InputError, match="a model's own grade"):
        read(file)
    assert read(file, label="input_level").truth.tolist() == [0]


def test_every_kind_of_source_gives_the_same_examples(tmp_path, hub, project):
    file = write(tmp_path / "in/a.csv", ROWS)
    hub.add("lab/labelled", {"train.csv": file.read_bytes()})
    project.write("a.csv", ROWS)
    project.run()
    for origin in (
        file,
        file.parent,
        tmp_path / "in/*.csv",
        f"file://{file}",
        "hub:lab/labelled",
        project.pipeline,
        project.dataset,
    ):
        examples = read(origin)
        assert sorted(zip(examples.texts, examples.truth, strict=True)) == [("Ett.", 0), ("Två.", 3)], origin
    with pytest.raises(InputError, match="no file at"):
        read(tmp_path / "in/*.xlsx")


def test_numbers_are_levels_only_with_a_mapping(tmp_path):
    file = write(tmp_path / "a.csv", [{"text": "Eins.", "label": "1"}, {"text": "Zwei.", "label": "2.0"}])
    with pytest.raises(InputError, match="--labels 1=A1"):
        read(file)
    assert list(read_examples([file], LabelledLayout(labels="1=C2, 2=b1"), LEVEL_SCALE).truth) == [5, 2]
    with pytest.raises(ConfigError, match="labels: write each"):
        parse_labels("1=gut")
