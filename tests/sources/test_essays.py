"""Files that are one essay each, and ZIPs of them."""

import gzip
import textwrap

import pytest

from cefrflow.errors import InputError
from support.files import document, open_document, outcomes, pdf, read, read_bytes, workbook, zipped

ESSAY = "Jag bor i Växjö.\nDet är kallt."


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def test_word_s_hidden_text_and_placeholders_are_left_out():
    styles = (
        '<w:style w:styleId="Dold"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="Arv"><w:basedOn w:val="Dold"/></w:style>'
        '<w:style w:styleId="Ring"><w:basedOn w:val="Ring"/></w:style>'
    )
    field = "<w:sdt><w:sdtPr>{}</w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>"
    runs = [
        run("Jag "),
        run("C2", "<w:vanish/>"),
        run("C2", '<w:rStyle w:val="Arv"/>'),
        run("bor ", '<w:rStyle w:val="Dold"/><w:vanish w:val="0"/>'),
        field.format("<w:showingPlcHdr/>", run("Klicka här")),
        field.format("", run("här.", '<w:rStyle w:val="Ring"/>')),
    ]
    body = f'<w:p>{"".join(runs)}</w:p><w:p><w:pPr><w:pStyle w:val="Dold"/></w:pPr>{run("C2")}</w:p>'
    assert read("a.docx", document(body, styles)) == ["Jag bor här."]


def test_an_odt_is_its_body_without_comments_and_deleted_or_hidden_text():
    body = (
        "<text:tracked-changes><text:p>borta</text:p></text:tracked-changes>\n"
        '<text:h>Jag bor<text:s/>i <text:span text:style-name="T1">C2</text:span>Växjö.</text:h>\n'
        "<text:p>Det är<office:annotation><text:p>Bra!</text:p></office:annotation>\n kallt.</text:p>"
    )
    style = '<style:style style:name="T1"><style:text-properties text:display="none"/></style:style>'
    assert read("a.odt", open_document("text", body, style)) == [ESSAY]


def test_an_rtf_is_its_body_without_deleted_or_hidden_text():
    source = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\header Sara Berg}Jag bor {\b\v C2\par}i \v C2\v0 "
        r'{\field{\*\fldinst{HYPERLINK "http://x"}}{\fldrslt{V\'e4xjö}}}.\par Det {\deleted var}\u228?r kallt. '
        r"\u-10179?\u-8704?}"
    )
    assert read("a.rtf", source.encode("cp1252")) == [f"{ESSAY} 😀"]
    with pytest.raises(InputError, match="damaged"):
        read("a.rtf", source[:-20])


def test_a_page_is_an_essay_unless_it_is_a_table_of_answers():
    page = "<html><head><title>Sara</title><style>p {}</style></head><body><h1>Jag bor i Växjö.</h1>Det är kallt."
    assert read("a.html", page.encode("cp1252")) == [ESSAY]
    table = "<table><tr><th>Namn<th>{}<tr><td>Eva<td><p>Jag bor i Växjö.<p>Det är kallt.<tr><td>Ali<td>Hej</table>"
    assert read("a.htm", table.format("Text")) == [ESSAY, "Hej"]
    with pytest.raises(InputError, match="No column is called"):
        read("a.html", table.format("Svar"))


def test_a_pdf_gives_its_paragraphs_without_page_headers_and_a_scan_says_so():
    paragraphs = [" ".join(["Wir wohnen seit zwei Jahren in München und mögen die Stadt."] * count) for count in (3, 4)]
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 70)]
    pages = ["Sara Berg", "Mein Tag", *lines[:4], "1"], ["Sara Berg", *lines[4:], "2"]
    assert read("a.pdf", pdf(*pages)) == ["\n".join(["Mein Tag", *paragraphs])]
    for scan in (pdf(None), pdf(["Hej"], None), pdf([])):
        with pytest.raises(InputError, match="scan"):
            read("a.pdf", scan)


def test_each_member_of_a_zip_is_read_or_rejected_by_itself():
    members = {
        "a/uppsats.TXT": ESSAY,
        "b/foto.jpg": "JFIF",
        "b/trasig.docx": "PK",
        "c/mer.zip": zipped({"../svar.csv.gz": gzip.compress(b"text\nHej")}),
        "d/svar.xlsx": workbook(ett=[["text"], ["Ja"]], två=[["text"], ["Nej"]]),
        "__MACOSX/a/._uppsats.txt": "\0",
        "a/.DS_Store": "\0",
        "e/": "",
    }
    found = [outcome[:19] for outcome in outcomes("a.zip", zipped(members))]
    assert found == [ESSAY[:19], "!Files of type .jpg", "!The file is damage", "Hej", "Ja", "Nej"]
    assert read_bytes("a.zip", zipped(members))[-1].part == "d/svar.xlsx/två"


def test_a_damaged_member_costs_only_itself():
    data = bytearray(zipped({"a.txt": ESSAY, "b.txt": "Hej"}))
    data[40] ^= 1
    assert [outcome[:20] for outcome in outcomes("a.zip", data)] == ["!The file is damaged", "Hej"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp850"])
def test_a_name_in_a_zip_is_read_though_the_zip_does_not_say_how(encoding):
    name = "Åsa Öberg/a.txt".encode(encoding)
    data = zipped({"x" * len(name): "Hej"}).replace(b"x" * len(name), name)
    assert read_bytes("a.zip", data)[0].part == "Åsa Öberg/a.txt"
