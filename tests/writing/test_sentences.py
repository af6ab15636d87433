import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cefrflow.writing.sentences import _STOP, LANGUAGES, sentence_spans


@pytest.mark.parametrize(
    "marked",
    [
        "Vi ses kl. 8 hos t.ex. Anna. |Det vill jag vara med i. |hon kom 3:e maj.",
        "T.ex. kom han sent p.g.a. snön, dvs. efter lunch. |Det gällde t.o.m. Erik.",
        "Vi köpte mjölk, ost m.m. |Sedan gick vi hem. |Anna m.fl. stannade.",
        "Den är 5 m. |jag mätte den. |det kostar 3.50 kr. i dag.",
        "jag gillar glass.|min bror gillar godis.|Vi delar!|bra va?|ja",
        "Hon föddes 1998. |hon bor på www.exempel.se och har anna.berg@exempel.se. |Slut.",
        '"Kom hit!" sa hon. |"Nej." |Han gick... och kom aldrig tillbaka.',
        "Min dag\n|Jag vaknade och\ngick upp\n\n|sedan åt jag",
        "1. Först kokar du vatten.\n|2. Sedan häller du i pastan.",
        "Boken av A. Lindgren är bra . |Läs den !!",
        "Är det sant ? ! |Ja. :)",
    ],
)
def test_sentences_end_where_marked(marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in sentence_spans(text)] == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        (
            "en",
            "I met Mr. Brown and Dr. Lee at 9 a.m. on Monday. |So did I. |We like fruit, e.g. Apples, etc. |No more.",
        ),
        ("en", "He said no. |I live at No. 5 in St. Albans. |It is in the U.K. |J. Smith lives there."),
        (
            "de",
            "Ich komme am 3. Mai zu Dr. Weber, z. B. mit dem Zug. |Ich bin 25. |Meine 2. Tochter ist ca. 4 Jahre alt.",
        ),
        ("de", "Wir kaufen Obst, Brot usw. |Sie sagte: „Komm her!“ |Ich wohne in der Hauptstr. 5 bzw. Nr. 7."),
        ("any", "Vi ses hos t.ex. Anna. |Am 3. |Mai."),
    ],
)
def test_each_language_has_its_own_abbreviations(language, marked):
    text = marked.replace("|", "")
    found = [text[start:end] for start, end in sentence_spans(text, language)]
    assert found == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize("piece", ["1. ", "\n", "\n ", "123!\n", ". ", "a" * 29 + ". "])
def test_the_work_grows_in_step_with_the_text(piece):
    """Counted in characters that are cut out or scanned, since time is not steady enough to test."""

    class Counting(str):
        def __getitem__(self, span):
            cut.append(len(found := str.__getitem__(self, span)))
            return found

    cut, text = [], Counting(f"Ja {piece * 3000}a")
    assert sentence_spans(text)[-1][1] == len(text)
    assert sum(cut) < 40 * len(text) and len(_STOP.findall("\n " * 3000)) == 1


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["Hej", "då", "t.ex", "3", ".", "!", "…", '"', " ", "\n", ","]), max_size=14).map("".join),
    st.sampled_from(LANGUAGES),
)
def test_no_character_is_lost_or_doubled(text, language):
    pieces = [text[start:end] for start, end in sentence_spans(text, language)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece and piece == piece.strip() for piece in pieces)
