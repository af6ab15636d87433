"""What is replaced in one answer, and with what. The texts are model-written."""

import re
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cefrflow import samples
from cefrflow.pseudonyms.contacts import contacts_in
from cefrflow.pseudonyms.ids import KeyedIds
from cefrflow.pseudonyms.learners import Learners, parts_of
from cefrflow.pseudonyms.replacing import Pseudonymizer
from cefrflow.pseudonyms.spans import Span
from cefrflow.pseudonyms.vocabulary import name_test

KEY = b"k" * 32
CLASS = [
    "Sara Berg",
    "Hans Åkesson",
    "omar.haddad05@skola.se",
    "Elev 12",
    "SFI grupp 3",
    "4711",
    "Will Stone",
    "Jan Koch",
]


def replace(text, language="sv", names=(), answer="a", key=KEY):
    learners = Learners(dict.fromkeys((part for name in CLASS for part in parts_of(name, key)), 0), key)
    return Pseudonymizer(learners, language).replace([text], {text: names}, answer)[0]


def found(replaced):
    return [replaced.original[change.start : change.end] for change in replaced.changes]


@pytest.mark.parametrize(
    ("kind", "marked"),
    [
        (kind, marked)
        for kind, cases in {
            "identity": """Mitt är <850709-9805>. | <19850709-9805> | Det är <198507099805>. | <8507099805> |
                fel: <85079-9805> | <850769-9805>, ett samordningsnummer | <1985-07-09-9805> | <850709 9805> |
                <850709+9805> | <850709-XXXX> | SSN <123-45-6789>. | NI <AB 12 34 56 C> | <QQ123456C> |
                Steuer-ID: <12 345 678 901> | <65 170839 J 003> | Ausweis <L01X00T47> | passport <C1234567>""",
            "phone": """Ring <070-123 45 67>! | <0701234567> | <070-174 06 05> | <+46 70 123 45 67>. | <08-123 456 78> |
                <+46(0)70-1234567> | <0046701234567> | <030/1234567> | <(030) 123 45 67> | <+49 171 3920012> |
                (<0171 1234567>) | call <(415) 555-2671> | <415-555-2671> | <415.555.2671> | <07700 900123> |
                Tel. <12 34 56> | <070-12 34 56> 2024-01-05 | ring <070.123.45.67>""",
            "email": """<sara.b@gmail.com>. | <o'neil+x@mail.example.co.uk> | <åsa@skola.se>, | <sara @ gmail.com> |
                <sara(at)gmx.de> | <sara at gmail dot com> | <sara@hotmail>""",
            "address": """Jag bor på <Storgatan 12>, <123 45> Lund. | på <storgatan 12B> | <Norra Tallvägen 3> |
                <Olof Palmes väg 7> | Jag bor på <Tallvägen>. | in der <Hauptstraße 5a>, <10115> Berlin |
                <Goethestr. 17> | <Berliner Straße 120> | <Karl-Marx-Allee 3> | <Am Markt 3>, <04109> Leipzig |
                <Amselweg 4> | at <221B Baker Street>, London <NW1 6XE> | I live at <12 elm road>. |
                <Bahnhof str. 12> | <Regenstraße, 101/3> | <BAHNHOFSTR: 101> | D-<53119> Bonn |
                <1600 N. Vine St>., Austin, TX <78701>""",
            "account": """<SE45 5000 0000 0583 9825 7466> I morgon | <DE89370400440532013000> | bankgiro <5402-9681> |
                <GB29 NWBK 6016 1331 9268 19> | <4111 1111 1111 1111> | Kontonummer: <0532013000>""",
            "link": """<https://instagram.com/sara.b>. | (<www.saraberg.se>) | <facebook.com/omar.h>,""",
            "handle": """Följ <@sara_b05>! | min snap är <sara.b05> | discord: <omar#1234>""",
        }.items()
        for marked in re.split(r"\s+\|\s+", cases)
    ],
)
def test_a_contact_is_found_whole_and_gets_another(kind, marked):
    text = re.sub("[<>]", "", marked)
    assert [(text[start:end], said) for start, end, said in contacts_in(text)] == [
        (detail, kind) for detail in re.findall("<(.*?)>", marked)
    ]
    for language in ("sv", "en", "de"):
        replaced = replace(text, language)
        assert all(detail != change.stand_in for detail, change in zip(found(replaced), replaced.changes, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "Den 2024-01-05 kl. 08.00-16.00.",
        "am 03.05.2021 um 08:30 Uhr",
        "01/02/2027",
        "05.01.24",
        "2019-2020",
        "20240105",
        "Det kostar 1 250 000 kr.",
        "1.250.000,50 Euro",
        "$1,234,567.89",
        "10000-20000 kr",
        "100000-200000",
        "7500000000 people",
        "1990 2000 2010",
        "1 2 3 4 5 6 7 8 9 10",
        "pi är 3.14159265",
        "0.0000001",
        "Ring mig 2024-01-05.",
        "12 345 678",
        "på motorvägen 2 gånger",
        "Mein Schulweg 20 Minuten",
        "during 3 days",
        "It is 5 minute road",
        "3 kg @ 5 kr",
        "Se www.google.com eller https://sv.wikipedia.org/wiki/Lund.",
        "Jag gillar instagram. Det är kul.",
        "09.30 - 10.15",
        "vom 01.03.2020-05.03.2020",
        "2024-01-05 10:30:15",
        "2024-01-05T10:30:15+01:00",
        "and/or km/h",
        "at the (A) mark",
    ],
)
def test_dates_prices_and_the_rest_are_untouched(text):
    assert contacts_in(text) == []


def test_no_bundled_sample_is_taken_for_a_contact():
    texts = [row["text"] for name in ("swedish", "english", "german", "ielts") for row in samples.read(name)]
    assert [text[start:end] for text in texts for start, end, _ in contacts_in(text)] == []


@pytest.mark.parametrize(
    ("original", "language", "nobodys"),
    [
        ("070-174 06 05", "sv", r"070-174 06 \d\d"),
        ("+46 70 123 45 67", "de", r"\+46 70-174 06 \d\d"),
        ("0171 1234567", "de", r"030 23125\d{3}"),
        ("415-555-2671", "en", r"\d{3}-555-01\d\d"),
        ("19850709-9805", "sv", r"19\d{6}-000\d"),
        ("123-45-6789", "en", r"000-0\d-\d{4}"),
        ("DE89370400440532013000", "de", r"DE0000\d{16}"),
        ("sara@gmail.com", "sv", r"\w+@example\.com"),
        ("storgatan 12", "sv", r"exempelgatan \d+"),
    ],
)
def test_a_stand_in_can_be_nobody_s_and_is_never_the_original(original, language, nobodys):
    for answer in range(200):
        text = replace(original, language, answer=str(answer)).text
        assert re.fullmatch(nobodys, text)
        assert text != original


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("sv", "Jag och <Sara> såg <Saras> hund på ett berg. Hans bil är röd, och han är elev i en grupp på SFI."),
        ("sv", "<sara> <berg> och <OMAR> känner <Hans> <Akesson>. <Hans> är snäll."),
        ("en", "Will you come? <Will> is here with <Sara>'s friend <Haddad>, and he will throw a stone."),
        ("de", "Der Koch geht auf den Berg. Herr <Koch> und <Jan> <Koch> bleiben."),
        ("any", "Jag har en vän som heter <Omar>, och hans nummer är 4711."),
    ],
)
def test_a_learner_s_name_is_replaced_where_it_is_one(language, marked):
    assert found(replace(re.sub("[<>]", "", marked), language)) == re.findall("<(.*?)>", marked)


def test_a_name_has_one_stand_in_throughout_with_its_ending_and_capitals():
    text = "Sara Berg och sara, SARA och Saras bror Omar."
    first, last, lower, upper, genitive, other = (change.stand_in for change in replace(text).changes)
    assert (lower, upper, genitive) == (first.lower(), first.upper(), f"{first}s")
    assert len({first, last, other, "Sara", "Berg", "Omar", "Hans"}) == 7
    assert replace(text) == replace(text)
    assert len({replace(text, answer=answer, key=key).text for answer in "ab" for key in (KEY, b"other")}) == 4


def test_an_answer_may_name_more_places_than_there_are_stand_ins():
    names = [f"{first}{second}by" for first in "ABCDEF" for second in "aeiou"]
    spans = [Span(5 * number, 5 * number + 4, "place") for number in range(len(names))]
    assert set(replace(" ".join(names), "en", spans).text.split()).isdisjoint(names)


@given(st.lists(st.sampled_from(["Sara", "070-123 45 67", "a@b.se", "och", "😀", "Storgatan 1", "ja."]), max_size=12))
def test_places_move_with_the_text(words):
    replaced = replace(text := ", ".join(words))
    edges = [0, *(found.end() for found in re.finditer(", ", text)), len(text)]
    pieces = [replaced.text[replaced.moved(start) : replaced.moved(end)] for start, end in pairwise(edges)]
    assert "".join(pieces) == replaced.text
    assert [piece.count(", ") for piece in pieces[:-1]] == [1] * (len(pieces) - 1)


@given(st.text(min_size=1, max_size=40) | st.from_regex(r"[0-9a-f]{1,40}", fullmatch=True))
def test_only_its_store_reads_a_keyed_id(name):
    rows = pl.DataFrame({"id": [name, f"{name}:0123456789ab-2"], "document_id": name, "duplicate_of": [None, name]})
    keyed = KeyedIds(KEY).keyed(rows)
    answer, sentence = keyed["id"]
    assert (sentence.partition(":")[0], keyed["duplicate_of"].to_list()) == (answer, [None, answer])
    assert KeyedIds(KEY).stored(keyed["id"]).to_list() == rows["id"].to_list()
    assert KeyedIds(b"other").stored(keyed["id"]).to_list() == [answer, sentence]
    assert KeyedIds(KEY).stored_id(name) == name


def test_a_model_s_words_are_told_from_names():
    holds_a_name = name_test(
        ["Liebe Maria, ich bin mit Xhevdet und Herrn Müller in der Schule. Es ist klein, Evas Haus."]
    )
    terms = ["liebe maria", "xhevdet", "müller", "evas", "Evas", "der schule", "klein", "haus", "ria", "ich bin"]
    assert list(filter(holds_a_name, terms)) == terms[:5]
