"""Files as people save them."""

import gzip
import json
import unicodedata
from datetime import datetime

import pytest

from cefrflow.config.sources import Columns
from cefrflow.errors import InputError
from support.files import delimited, document, parquet, read, read_bytes, workbook

TEXTS = ["Jag är här, och du?", 'Hon sa: "München"; sen gick hon.\nSlut.', "null"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", [[], [["Text"], []], [["Svar, vecka 3", ""], ["", ""]], [["sep=;"]]])
def test_a_table_reads_the_same_however_it_was_saved(encoding, delimiter, above):
    rows = [*above, [" TEXT ", "id"], *([text, "007"] for text in TEXTS), ["", ""]]
    data = delimited(rows, delimiter).encode(encoding)
    assert read("a.csv", data) == TEXTS
    assert read("a.csv", data, "id", id="ID") == ["007"] * 3


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (",kind,text\n0,essay,Hej\n1,essay,Då\n", ["Hej", "Då"]),
        ("text\nI wrote a letter, essay, and a poem.\nHej\n", ["I wrote a letter, essay, and a poem.", "Hej"]),
        ("nr;text\n1;letter, essay, poem\n", ["letter, essay, poem"]),
    ],
)
def test_a_value_that_is_spelt_like_the_text_column_is_not_taken_for_the_header(content, texts):
    assert read("a.csv", content) == texts


def test_in_a_file_of_one_column_a_comma_is_text():
    assert read("a.csv", 'text\nJa, tack; gärna.\n"Nej, tack."\n\ntext\n') == ["Ja, tack; gärna.", "Nej, tack."]


def test_spaces_that_the_eye_cannot_tell_apart_read_alike():
    assert read("a.txt", "Jag\xa0bor \r\r\nhär.\t\nSlut.") == ["Jag bor\nhär.\nSlut."]
    assert read("a.jsonl", '{"text": "a\\u0000"}\r{"text": "b"}') == ["a", "b"]


def test_decomposed_letters_are_composed():
    assert read("a.csv", unicodedata.normalize("NFD", "Svår\nHär\n"), text="svår") == ["Här"]


def test_a_row_with_too_many_cells_is_rejected_alone():
    (table,) = read_bytes("a.csv", b"title\nid,text\n1,Ja, tack\n2,Nej,,\n", Columns())
    assert table.rows.to_list() == [3, 4]
    assert [bool(problem) for problem in table.problems] == [True, False]


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.csv", "\ufeffnr;svar\n1;Hej", "The columns are: nr, svar"),
        ("a.csv", "Jag bor på Tallvägen 4.\n", "The columns are: …"),
        ("a.csv", 'id,text\n1,"Hej\nDå\n', "Row 2 has a quotation mark"),
        ("a.csv", "sentence,essay\na,b", "could both be the text column"),
        ("a.csv", "nr,kind,svar\n1,essay,Hej\n", "The columns are: nr, kind, svar"),
        ("a.csv", "text,text\na,b", "could both be the text column"),
        ("a.csv", "text" + ",x" * 700, "over 700 columns"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}\n', "not valid JSON"),
        ("a.json", '["a"]', "should hold objects"),
        ("a.json", "[" * 100_000, "damaged"),
        ("a.parquet", "PAR1", "damaged"),
        ("a.xlsx", "PK", "damaged"),
        ("a.xlsx", document(""), "damaged"),
        ("a.docx", workbook(a=[["text"]]), "damaged"),
        ("a.xlsx", workbook(a=[["svar"], ["Hej"]]), "The columns are: svar"),
        ("a.xlsx", workbook(a={0: ["text"], 1_000_000: [None] * 600 + ["x"]}), "stray cells"),
        ("a.csv.gz", "not zipped", "damaged"),
        ("a.doc", "old", "Save it as CSV"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_read_names_the_cause(name, data, said):
    with pytest.raises(InputError, match=said):
        read(name, data)


def test_another_code_page_can_be_named():
    (table,) = read_bytes("a.csv", "text\nHär på ön\n".encode("mac_roman"), Columns(), "mac-roman")
    assert table.cells["text"].to_list() == ["Här på ön"]


def test_every_json_layout_and_parquet_read_alike():
    records = [{"id": number, "text": text} for number, text in zip((1, 2.0, "s-3"), TEXTS, strict=True)]
    lines = "\r\n\r\n".join(map(json.dumps, records))
    files = {
        "a.jsonl": lines,
        "b.json": lines,
        "c.json": json.dumps(records, indent=2),
        "d.json": json.dumps({"version": 1, "answers": records}),
        "e.jsonl.gz": gzip.compress(lines.encode()),
        "f.parquet": parquet(id=["1", "2", "s-3"], Text=TEXTS),
    }
    for name, data in files.items():
        assert (read(name, data), read(name, data, "id", id="id")) == (TEXTS, ["1", "2", "s-3"])


def test_a_broken_json_line_is_rejected_alone():
    (table,) = read_bytes("a.jsonl", '{"text": "a\u2028b"}\n{"text": \n{"text": "\\ud83d"}\n7\n'.encode(), Columns())
    assert [bool(problem) for problem in table.problems] == [False, True, True, True]


def test_a_workbook_keeps_every_cell_of_every_visible_sheet():
    first = [
        [],
        ["Essays, spring"],
        ["id", "Essay", "dag"],
        *([n, f"text {n}", datetime(2026, 2, 1)] for n in range(1500)),
    ]
    data = workbook(
        first=[*first, ["s-17", "sista"]],
        more=[["text", "id"], ["NA", 6.5]],
        hidden=[["text"], ["x"]],
    )
    ids = read("a.xlsx", data, "id", id="id")
    assert (ids[:2], ids[-2:], len(ids)) == (["0", "1"], ["s-17", "6.5"], 1502)
    table = read_bytes("a.xlsx", data, Columns())[0]
    assert (table.part, table.rows[0], table.cells["dag"][0]) == ("first", 4, "2026-02-01 00:00:00")


def test_a_word_document_is_its_body_with_changes_applied():
    body = (
        "<w:p><w:r><w:t>Jag </w:t></w:r><w:del><w:r><w:delText>bo</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>bor</w:t></w:r></w:ins><w:r><w:br/><w:t>här &amp; a &lt; b.</w:t></w:r>"
        '<w:r><w:footnoteReference w:id="1"/></w:r></w:p>'
        "<w:tbl><w:tr><w:tc><w:p><w:r><w:t>I en tabell.</w:t></w:r></w:p></w:tc></w:tr></w:tbl>"
    )
    assert read("a.docx", document(body)) == ["Jag bor\nhär & a < b.\nI en tabell."]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl"])
def test_an_empty_file_has_no_rows(name):
    assert read(name, "") == read(name, "\n") == []
