"""Essays that are no honest attempt. The texts are model-written."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cefrflow
from cefrflow import samples
from cefrflow.grading.flags import NO_ATTEMPT
from cefrflow.writing.attempts import attempt_flags

IELTS = samples.read("ielts")
QUESTION, ESSAY = IELTS[0]["question"], " ".join(row["text"] for row in IELTS[:3])


def shuffled(text, seed=0):
    return " ".join(Random(seed).sample(text.split(), len(text.split())))


def test_real_essays_are_not_flagged_however_weak():
    flagged = [row for row in IELTS + samples.read("german") if attempt_flags(row["text"], row.get("question"))]
    assert flagged == []


@pytest.mark.parametrize("name", ["ielts", "german", "swedish"])
def test_shuffled_words_are_found_in_any_case_and_with_no_punctuation(name):
    text = " ".join(" ".join(row["text"] for row in samples.read(name)).split()[:400])
    bare = text.lower().replace(".", "").replace(",", "")
    assert attempt_flags(text, None) == []
    assert {
        flag for each in (text, bare) for seed in range(10) for flag in attempt_flags(shuffled(each, seed), "") or [""]
    } == {"scrambled"}


@pytest.mark.parametrize(
    ("text", "question", "expected"),
    [
        (ESSAY, QUESTION, []),
        (f"{QUESTION} {ESSAY}", QUESTION, []),
        (f"{IELTS[2]['text']}\n" * 2, QUESTION, ["repeated"]),
        (QUESTION.upper(), QUESTION, ["copies_question"]),
        (f"{QUESTION} " * 4, QUESTION, ["repeated", "copies_question"]),
        (ESSAY, IELTS[15]["question"], ["off_topic"]),
        (ESSAY, "Honesty", []),
        (ESSAY, "Schreiben Sie, warum die Autos in den Städten verboten werden sollen und was das kostet.", []),
        ("No.", QUESTION, []),
    ],
    ids=range(9),
)
def test_each_kind_gets_its_own_flag(text, question, expected):
    assert attempt_flags(text, question) == expected


@given(st.text(), st.text() | st.none())
def test_any_text_can_be_examined(text, question):
    assert set(attempt_flags(f"{text} " * 30, question)) <= set(NO_ATTEMPT)


def test_a_borrowed_model_flags_them_in_the_library(band):
    table = cefrflow.load("band", band).annotate(
        [shuffled(ESSAY), ESSAY, None], [QUESTION, IELTS[15]["question"], None]
    )
    assert [[flag for flag in own if flag != "truncated"] for own in table["flags"].to_pylist()] == [
        ["scrambled"],
        ["off_topic"],
        ["empty"],
    ]
    assert table["needs_review"].to_pylist() == [True, True, None]
