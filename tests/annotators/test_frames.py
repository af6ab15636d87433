"""Frames and datasets in, and the same type out."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cefrflow
from cefrflow.errors import InputError

ROWS = {"nr": [3, 1, 2], "Sentence": ["Vi bor i ett gult hus.", None, "Hej på dig."], "level": ["A2", "B1", "a1"]}
FRAMES = {
    "pandas": lambda rows: pd.DataFrame(rows, index=[9, 9, 4]),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dataset": datasets.Dataset.from_dict,
    "shuffled dataset": lambda rows: datasets.Dataset.from_dict(
        {name: cells[::-1] for name, cells in rows.items()}
    ).select([2, 1, 0]),
}


def cells(frame, name):
    table = frame.with_format("arrow")[:] if isinstance(frame, datasets.Dataset) else pa.table(frame)
    return table[name].to_pylist()


@pytest.fixture(scope="module")
def grader(prototype):
    return cefrflow.load("prototype", prototype, precision="fp32")


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_keeps_its_type_rows_and_columns_and_gains_the_results(grader, kind):
    frame, expected = FRAMES[kind](ROWS), grader.annotate(ROWS["Sentence"])
    graded = grader.annotate(frame)
    assert type(graded) is type(frame)
    assert (cells(graded, "nr"), cells(graded, "input_level"), cells(frame, "level")) == (
        ROWS["nr"],
        ROWS["level"],
        ROWS["level"],
    )
    assert [cells(graded, name) for name in expected.column_names] == list(expected.to_pydict().values())
    if kind == "pandas":
        assert list(graded.index) == [9, 9, 4]


@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array, tuple, lambda texts: np.array(texts, object)])
def test_a_column_is_a_list_of_texts(grader, column):
    assert grader.annotate(column(ROWS["Sentence"])) == grader.annotate(ROWS["Sentence"])


def test_questions_and_labels_are_found_or_named(band, gemma):
    model, frame = cefrflow.load("band", band), pl.DataFrame({"svar": ["I agree."], "Prompt": ["Why?"]})
    expected = model.annotate(["I agree."], ["Why?"])["mu"].to_pylist()
    assert model.annotate(frame, text_column="svar")["mu"].to_list() == expected
    with pytest.raises(InputError, match=r"text_column\. The columns are: svar, Prompt"):
        model.annotate(frame)
    assert cefrflow.load("vectors", gemma).annotate(pl.DataFrame(ROWS))["cefr_level"].to_list() == ["A2", "B1", "A1"]


@pytest.mark.parametrize(
    "given", [ROWS, {"Hej."}, pl.LazyFrame(ROWS), datasets.DatasetDict(train=datasets.Dataset.from_dict(ROWS))]
)
def test_what_would_be_read_as_its_keys_is_refused(grader, given):
    with pytest.raises(InputError, match=f"not a {type(given).__name__}"):
        grader.annotate(given)
