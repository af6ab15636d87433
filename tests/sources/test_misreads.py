"""Tables that could pass for something that they are not. Each gives the learner's words, or says why it cannot."""

import io
import json

import datasets
import pandas as pd
import pytest
import xlsxwriter

from cefrflow.errors import InputError
from cefrflow.grading.levels import parse_level
from support.files import delimited, old_workbook, open_sheet, outcomes, read, workbook

A, B, C = "Jag bor i Växjö.", "Min lärare är snäll, och vi är sju.", "På söndag läste jag."


def matches(found, *expected):
    """An expected "!words" is a problem that has those words."""
    pairs = zip(found, expected, strict=True)
    return all(got == wanted or (got[:1] == wanted[:1] == "!" and wanted[1:] in got) for got, wanted in pairs)


@pytest.mark.parametrize("main", ["utf-8", "utf-8-sig", "cp1252", "mac-roman", "cp850"])
def test_a_row_in_another_encoding_is_rejected_alone(main):
    other = "cp1252" if main.startswith("utf") else "utf-8"
    data = delimited([["text"], [A], [B], [C]]).encode(main) + "Er grüßt.\r\n".encode(other)
    assert matches(outcomes("a.csv", data), A, B, C, "!garbled")


def test_half_a_letter_costs_its_row_and_a_late_letter_is_seen():
    assert matches(outcomes("a.csv", f"text\n{A}\nVi ä".encode()[:-1]), A, "!garbled")
    assert matches(outcomes("a.csv", f"elev,text\nÖrjan,{A}\n".encode() + b"\xc5sa,Hej\n"), A, "!garbled")
    assert read("a.csv", ("text\n" + "Hej.\n" * 100_000 + C).encode("mac-roman"))[-1] == C


@pytest.mark.parametrize("word", ["£5", "€20", "café", "don’t", "…", "Malmö", "½"])
def test_one_sign_in_an_english_text_is_windows_1252(word):
    texts = [f"I paid {word} for it.", f"We saw the {word} there yesterday."]
    assert [read("a.txt", text.encode("cp1252"))[0] for text in texts] == texts


def test_text_that_was_garbled_before_it_was_saved_is_rejected_and_punctuation_is_left_alone():
    odd = ["Bokstaven ”Å” är svår…", "„Ich weiß“, sagte er – ‚nein‘.", "det är så\xb4n dag"]
    found = outcomes("a.xlsx", workbook(a=[["text"], [A.encode().decode("cp1252")], *zip(odd)]))
    assert matches(found, "!garbled", *odd)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (
            '<p dir="ltr">Jag&nbsp;bor\n  här.<br></p><p>Du <b>b</b>or där.<br>Slut</p>',
            "Jag bor här.\nDu bor där.\nSlut",
        ),
        ("<ul><li>ett</li><li>två</li></ul>", "ett\ntvå"),
        ('<div>Hej<span style="display: none"> C2</span><script>x</script><img src="a.png"></div>', "Hej"),
        ("Rad <b>ett</b>\nRad två", "Rad ett\nRad två"),
        ("Tom &amp; Jerry &#229;t &notes;", "Tom & Jerry åt &notes;"),
        ("&lt;p&gt;Hej&lt;/p&gt;", "Hej"),
        ("<p>2 < 3 &amp;amp; &lt;b&gt;</p>", "2 < 3 &amp; <b>"),
        ("<p><br></p>", ""),
        ("b\xado\u200br\u2060 \ufeffh\u202eär", "bor här"),
        (" - ", ""),
        ("```", ""),
        *((text, text) for text in ("2 < 3 och 5 > 4", "a<b and c>d", "Jag heter <name> <3", "R&D; AT&T", "- Hej")),
        *((text, text) for text in ("می\u200cبینم", "👩\u200d💻 ❤️", "[1] Se boken [2]", "#YOLO!")),
    ],
)
def test_markup_and_invisible_characters_go_and_text_stays(cell, text):
    assert outcomes("a.csv", delimited([["nr", "text"], [1, cell]])) == [text]
    assert read("a.jsonl", json.dumps({"text": "a", "question": cell if text else ""}), "question") == [text]


def test_extra_headers_and_totals_are_no_rows():
    ids = ['{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}']
    survey = [["ResponseId", "Q1"], ["Response ID", "Skriv om dig själv."], ids, ["R_1", A]]
    assert read("a.csv", delimited(survey), text="Q1") == read("a.xlsx", workbook(a=survey), text="Q1") == [A]
    labels = [["text", "band"], ["Medel", 4], [A, 6], [], ["Total", 10], ["Average:", 5]]
    assert read("a.xlsx", workbook(a=labels)) == ["Medel", A]
    subtotals = [["nr", "text"], ["", "Summa"], [1, A], [2, "Medel"]]
    assert matches(outcomes("a.csv", delimited(subtotals)), "!a total", A, "Medel")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            f'nr\ttext\n1\t"Hej", sa hon.\n2\t"Ja\n3\t{B}\n4\tHan sa "nej".\n',
            ['"Hej", sa hon.', '"Ja', B, 'Han sa "nej".'],
        ),
        (f'text\n"Hej", sa hon.\n{A}\n', ['"Hej", sa hon.', A]),
        (f'nr,text\n1,"Hej\n2,{A}\n3,"{B}"\n', ["!does not close", A, B]),
        (f'nr,text\n1,"Hej" sa hon\n2,{A}\n', ["!does not close", A]),
        (f'elev,text\nEva,"{A}\nAli,{C}"\nKim,{C}\n', ["!joins lines", "!joins lines", C]),
        (f'text;elev\n"{A};Eva\n{C}";Ali\n', ["!joins lines"] * 2),
        ('elev,text\nEva,"Hej Anna\nJag mår bra, tack.\nKram, Eva"\n', ["Hej Anna\nJag mår bra, tack.\nKram, Eva"]),
        ('nr,text\n1,"Hej\nbra,tack"\n', ["Hej\nbra,tack"]),
        ('elev\ttext\nEva\t"Hej\n\tNytt stycke"\n', ["Hej\n\tNytt stycke"]),
    ],
)
def test_a_quotation_mark_swallows_nobody_s_row(content, expected):
    assert matches(outcomes("a.csv", content), *expected)


@pytest.mark.parametrize("above", [0, 600])
@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (f"Text,ELEV\n{C},Ali\n", [C]),
        (f"text,namn,klass\n{C},Ali,7\n", [C]),
        (f"\ufeffelev,text\nAli,{C}\n", [C]),
        (f"\nKlass 2\nessay,elev\n{C},Ali\n", ["!may be a title", C]),
        (f"\nsvar,elev\n{C},Ali\n", ["!has no text column"]),
    ],
)
def test_a_second_block_is_read_by_its_own_header(above, second, expected):
    found = outcomes("a.csv", "elev,text\n" + f"Eva,{A}\n" * (1 + above) + second)
    assert matches(found, *[A] * (1 + above), *expected)


def test_a_value_that_is_spelt_like_a_header_starts_no_block():
    assert read("a.csv", f"elev,typ,text\nEva,ljud,Ja\n\nAli,text,Nej\nKim,ljud,{A}\n") == ["Ja", "Nej", A]
    assert matches(outcomes("a.csv", f"elev,text\nEva,Text\nKim,{A}\n", learner="elev"), "!may be a header", A)


def test_fifty_title_rows_and_a_question_for_a_header():
    question = "Skriv om en dag som du minns väl, och berätta varför. " * 5
    rows = [*(["Titel", number] for number in range(50)), ["Tid", question], ["9.00", A]]
    assert read("a.csv", delimited(rows), text=question) == read("a.xlsx", workbook(a=rows), text=question) == [A]


def test_a_text_file_is_a_table_only_if_it_has_the_shape_of_one():
    assert (
        read("a.txt", f"Klass 7\n\nnr\ttext\n1\t{A}\n2\t{B}\n".encode("utf-16"))
        == read("a.txt", f"text\n{A}\n{B}")
        == [A, B]
    )
    for essay in (
        f"Essay\n{A}",
        f"Hej,\n{B}\nKram, Eva",
        f"\t{A}\n\t{C}",
        f"{B}\n{B}\n{B}\n{B}",
        "Hej, Eva\nKram, Ali",
    ):
        assert read("a.txt", essay) == [essay.strip()]
    for content, said in ((f"nr\tsvar\n1\t{A}\n", "No column is called"), (f"Text\n{A}\n{C}", "title or a column")):
        with pytest.raises(InputError, match=said):
            read("a.txt", content)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_layout_of_pandas_is_a_table(orient):
    saved = pd.DataFrame({"nr": [7, 8], "text": [A, B]}).to_json(orient=orient)
    assert (read("a.json", saved), read("a.json", saved, "id", id="nr")) == ([A, B], ["7", "8"])


def test_lists_are_columns_or_else_rejected():
    assert read("a.json", json.dumps({"text": [A, B], "nr": [1, 2]})) == [A, B]
    for name, content in (
        ("a.json", json.dumps({"text": A.split(), "tags": list("abcd")})),
        ("a.jsonl", json.dumps({"text": [A, B]})),
        ("a.csv", delimited([["text"], [A.split()]])),
    ):
        assert matches(outcomes(name, content), "!list of tokens")
    deep = "[" * 400_000 + "]" * 400_000
    assert matches(outcomes("a.jsonl", f'{{"text": "a", "b": {deep}}}\n{{"text": "b", "c": NaN}}'), "!JSON object", "b")


def test_a_merged_question_reaches_all_its_rows_and_an_error_value_is_a_reject():
    rows = [["question", "text"], ["Var bor du?", A], ["", B], ["", "#NAME?"], ["", C]]
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range(3, 2, 5, 2, "")
        for number, row in enumerate(rows, 2):
            sheet.write_row(number, 2, row)
        sheet.write_formula(5, 3, "=-hej", None, "#NAME?")
    marks = {(1, 0): 'table:number-rows-spanned="3"', (3, 1): 'office:string-value="" calcext:value-type="error"'}
    files = {"a.xlsx": buffer.getvalue(), "a.xls": old_workbook(rows, (1, 3, 0, 0)), "a.ods": open_sheet(rows, marks)}
    for name, data in files.items():
        assert matches(outcomes(name, data), A, B, "!error value", C)
        assert read(name, data, "question") == ["Var bor du?"] * 3 + [""]


def test_a_sheet_without_the_text_column_is_a_reject():
    assert matches(outcomes("a.xlsx", workbook(a=[["svar"], [A]], b=[["text"], [B]], c=[])), B, "!No column is called")


def test_a_class_label_is_its_name():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["4.5", "6", "1"]))
    datasets.Dataset.from_dict({"text": [A, B, C], "label": [1, 2, -1]}, features).to_parquet(buffer := io.BytesIO())
    assert read("a.parquet", buffer.getvalue(), "label") == ["6", "1", ""]


def test_a_level_may_have_a_step_and_is_never_a_number_or_a_range():
    assert [parse_level(label) for label in ("A2.ii", "b1.2", "B1,1", "B2.1+", "C1-")] == ["A2", "B1", "B1", "B2", "C1"]
    assert {parse_level(label) for label in ("3", "B1-2", "B1/B2", "A2.B1", "B12")} == {None}
