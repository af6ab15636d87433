"""`cefrflow pseudonymize`, and the name model on the engine."""

import json

import pytest
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from cefrflow import samples
from cefrflow.errors import ModelError
from cefrflow.models.startup import load_model
from cefrflow.pseudonyms.finder import NameFinder
from cefrflow.pseudonyms.spans import WORD
from support.project import command, write


def pseudonymize(folder, rows, *options):
    command("pseudonymize", write(folder / "in.csv", rows), "-o", folder / "out.jsonl", *options)
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def test_each_row_comes_back_with_what_was_replaced_in_it(tmp_path):
    rows = [
        {"id": "1", "student": "Sara Berg", "text": "Ring Omar på 070-123 45 67.", "level": "A2", "note": "Om Sara"},
        {"id": "2", "student": "Omar Haddad", "text": "Det kostar 250 kr.", "level": "B1", "note": ""},
        {"id": "3", "student": "sara berg", "text": "", "level": "", "note": ""},
    ]
    first, second, third = pseudonymize(tmp_path, rows, "--language", "sv", "--level", "contacts")
    assert first["replaced"] == [{"start": 5, "end": 9, "kind": "person"}, {"start": 13, "end": 26, "kind": "phone"}]
    assert (first["id"], first["level"], second["text"], second["replaced"]) == ("1", "A2", rows[1]["text"], [])
    assert first["student"] == third["student"] != second["student"]
    assert [word for word in ("sara", "omar", "123 45") if word in str([first, second, third]).lower()] == []


def test_a_learner_has_one_code_however_their_accents_were_saved(tmp_path):
    rows = [{"student": name, "text": "Hej."} for name in ("Åsa Öberg", "A\u030asa O\u0308berg")]
    first, second = pseudonymize(tmp_path, rows, "--language", "sv", "--level", "contacts")
    assert first["student"] == second["student"]


def test_the_engine_tags_as_plain_transformers_does_and_reads_a_long_text_whole(tagger):
    model, texts = load_model(NameFinder(model=str(tagger), precision="fp32")), ["Hej Sara Berg!", "Vi bor i Lund nu."]
    long = " ".join(row["text"] for row in samples.read("swedish"))
    *chances, of_long = model.chances([*texts, long])[0]
    plain, tokenizer = AutoModelForTokenClassification.from_pretrained(tagger), AutoTokenizer.from_pretrained(tagger)
    for text, ours in zip(texts, chances, strict=True):
        encoded = tokenizer(text, return_tensors="pt")
        tokens = [encoded.char_to_token(word.start()) for word in WORD.finditer(text)]
        with torch.no_grad():
            assert ours == pytest.approx(plain(**encoded).logits[0, tokens].softmax(1)[:, 1:].numpy(), abs=1e-4)
    assert (of_long > 0).all(axis=1).sum() == len(WORD.findall(long))


def test_a_model_that_tags_no_names_is_refused(bert):
    with pytest.raises(ModelError, match="labels for people and places"):
        load_model(NameFinder(model=str(bert)))


@pytest.mark.downloads
def test_the_default_model_finds_people_and_places_in_three_languages(tmp_path):
    texts = {
        "Jag heter Zlatko Petrović och bor i Malmö med min syster amina.": ["Zlatko", "Petrović", "Malmö", "amina"],
        "My friend Chidi moved from Lagos to New York in March.": ["Chidi", "Lagos", "New York"],
        "Meine Lehrerin Frau Yilmaz hat ein Haus in Dresden.": ["Yilmaz", "Dresden"],
        "Ich war im März in Wiesbaden und suche eine Praktikumstelle und eine Wonung.": ["Wiesbaden"],
        "Kör han bil?": [],
    }
    rows = pseudonymize(tmp_path, list(texts), "--language", "any")
    found = [
        [text[each["start"] : each["end"]] for each in row["replaced"]] for text, row in zip(texts, rows, strict=True)
    ]
    assert found == list(texts.values())
